"""Model-written XLIFF jobs, and random ones."""

from itertools import count

NAMESPACE_1, NAMESPACE_2 = (f"urn:oasis:names:tc:xliff:document:{version}" for version in ("1.2", "2.0"))


def version_1(units):
    return f"""<?xml version="1.0" encoding="UTF-8"?>
<xliff version="1.2" xmlns="{NAMESPACE_1}">
<file original='app' datatype="plaintext" source-language="en-US" target-language="de-DE"><body>
{units}
</body></file>
</xliff>
"""


def version_2(units):
    return f"""<?xml version="1.0" encoding="UTF-8"?>
<xliff version="2.0" xmlns="{NAMESPACE_2}" srcLang="en" trgLang="de">
<file id='app'>
{units}
</file>
</xliff>
"""


def job_of(version, sources):
    """A unit for each source, which is markup. The first is on line 4."""
    if version == 1:
        units = (f'<trans-unit id="u{n}"><source>{source}</source></trans-unit>' for n, source in enumerate(sources))
        return version_1("\n".join(units))
    units = (f'<unit id="u{n}"><segment><source>{one}</source></segment></unit>' for n, one in enumerate(sources))
    return version_2("\n".join(units))


WORDS = ["the dog", "Save", "runs.", " ", " ", " ", "&amp;", "&lt;b&gt;", "%s", "{g1}", "[1]", "X1", "12", "😀", "\n"]
# `{0}` is an id, and `{1}` is what the code encloses.
CODES = {
    1: [
        '<g id="{0}">{1}</g>',
        '<x id="{0}"/>',
        '<x id="{0}" ctype="lb"/>',
        '<ph id="{0}">%s</ph>',
        '<bpt id="{0}">&lt;b&gt;</bpt>{1}<ept id="{0}">&lt;/b&gt;</ept>',
        '<bx id="{0}" rid="r{0}"/>{1}<ex id="e{0}" rid="r{0}"/>',
        '<it id="{0}" pos="open">&lt;i&gt;</it>',
        '<mrk mtype="protected" mid="{0}">the dog</mrk>',
    ],
    2: [
        '<pc id="{0}">{1}</pc>',
        '<ph id="{0}"/>',
        '<ph id="{0}" equiv="{{name}}"/>',
        '<sc id="{0}"/>{1}<ec startRef="{0}"/>',
        '<mrk id="{0}" type="term">{1}</mrk>',
        '<mrk id="{0}" translate="no">the dog</mrk>',
        '<cp hex="000B"/>',
    ],
}


def random_source(version, rng):
    ids = count(1)

    def content(depth):
        return "".join(
            rng.choice(CODES[version]).format(next(ids), content(depth - 1))
            if depth and rng.random() < 0.35
            else rng.choice(WORDS)
            for _ in range(rng.randrange(1, 6))
        )

    return f"Hello {content(3)}"
