PASS_MARK = 50


def grade(score):
    """A from 90, B from 75, C from the pass mark, and otherwise F."""
    if score >= 90:
        return "A"
    if score >= 75:
        return "B"
    return "C" if score >= PASS_MARK else "F"


def spread(scores):
    return max(scores) - min(scores)


def pass_rate(scores):
    """The share of scores that pass, in percent."""
    passed = [score for score in scores if score >= PASS_MARK]
    return 100 * len(passed) / len(scores)


def best(scores_by_name):
    return max(scores_by_name, key=scores_by_name.get)
