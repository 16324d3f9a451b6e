def chunks(items, size):
    return [items[start : start + size] for start in range(0, len(items), size)]


def unique(items):
    """Without repeats, in the order of first appearance."""
    return list(dict.fromkeys(items))


def find(ordered, wanted):
    """The index of `wanted` in a sorted list, or -1."""
    low, high = 0, len(ordered) - 1
    while low <= high:
        middle = (low + high) // 2
        if ordered[middle] == wanted:
            return middle
        if ordered[middle] < wanted:
            low = middle + 1
        else:
            high = middle - 1
    return -1


def largest(items, count):
    return sorted(items, reverse=True)[:count]
