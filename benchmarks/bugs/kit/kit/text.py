import re

VOWELS = "aeiou"


def count_vowels(text):
    return sum(1 for letter in text.lower() if letter in VOWELS)


def slugify(title):
    """Lower-case words joined by hyphens."""
    words = re.findall(r"[a-z0-9]+", title.lower())
    return "-".join(words)


def truncate(text, width):
    """At most `width` characters. A text that is cut ends in three dots."""
    if len(text) <= width:
        return text
    return text[: width - 3] + "..."


def initials(name):
    return "".join(word[0].upper() for word in name.split())


def word_counts(text):
    counts = {}
    for word in text.split():
        counts[word] = counts.get(word, 0) + 1
    return counts


def parse_setting(line):
    """The key and the value of a line such as `key = value`."""
    key, value = line.split("=", 1)
    return key.strip(), value.strip()
