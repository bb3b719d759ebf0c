import pytest

from hf_ka.translation.placeholders import count_kept, find_placeholders, has_same_placeholders

WITHOUT_SPACES = r"""
    %s %d %5.2f %.250s %lld %-10s %02x %.*s %1$s %(file)s %@ %% %1 {} {0} {name} {x:>10} {{user}} ${HOME} %{count} $PATH
    <b> </b> <br/> <file> <1> &amp; &#160; ~/docs /usr/local/bin ./run.sh C:\Users\me \n --dry-run max_length
    notes.txt src/main.py https://example.org/a?b=1&c=2 me@example.org `ls` $USER$
    $1 :name [[name]] && yyyy-MM-dd HH:mm:ss %name% %APPDATA%
"""
WITH_SPACES = [
    '<a href="a b.html" title="Go. Now">',
    "{{ user.name }}",
    "{% if x %}",
    "`print('a', 'b')`",
    "{0, number}",
    "{first name}",
    "MMMM d, yyyy",
    "h:mm a",
    "{n, plural, one {# file} other {{n} files}}",
    "<!-- a <b> -->",
]


@pytest.mark.parametrize("placeholder", WITHOUT_SPACES.split() + WITH_SPACES)
def test_a_placeholder_is_found_whole(placeholder):
    for text in (f"See {placeholder} now.", f"See ({placeholder}).", f"これは{placeholder}です"):
        assert [span.text for span in find_placeholders(text)] == [placeholder]


@pytest.mark.parametrize(
    "prose",
    [
        *["50% of them", "and/or 1/2 km/h", "a < b and c > d", "It costs $5.", "e.g. the U.S. at 3.5", "R&D"],
        *["`a' or `b'", "`a' isn't `b'"],
        *[">>A dog<<", "$2.50 or $3 million", "Note:this at 7:45", "12 mm, M or L", "Byte-/Zeichenposition", "a[1](b)"],
    ],
)
def test_prose_has_none(prose):
    assert find_placeholders(prose) == []


@pytest.mark.parametrize(
    "source, translation, usable",
    [
        ("%s has %d", "%s hat %d", True),
        ("%s has %d", "%d hat %s", False),
        ("%1$s has %2$d", "%2$d hat %1$s", True),
        ("{a} has %(b)s", "%(b)s hat {a}", True),
        ("%user% has %count%", "%count% hat %user%", True),
        ("%dpx%s %lld%%", "%d px %s %lld %%", True),
        ("<b>a</b>", "</b>a<b>", False),
        ("no %s", "kein %s %s", False),
    ],
)
def test_only_named_placeholders_may_move(source, translation, usable):
    assert has_same_placeholders(source, translation) == usable


def test_counting():
    count = count_kept(["%s and %s in ~/docs", "%1 %10", "none"], ["%s und in ~/docs", "%10", "%s"])
    assert (count.kept, count.total, str(count)) == (3, 5, "3 of 5 (60.0%)")
    assert count_kept(["none"], ["keine"]).share is None
