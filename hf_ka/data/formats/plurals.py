"""Which forms of a gettext plural entry translate its English singular and its plural."""

import gettext
import re
from collections import Counter
from functools import lru_cache

_PLURAL_FORMS = re.compile(r"nplurals\s*=\s*(\d{1,3})\s*;\s*plural\s*=([^;]+)")
_COUNTS = range(2, 200)  # the rules of nearly all languages repeat after 100


@lru_cache(maxsize=64)
def singular_and_plural(plural_forms: str, form_count: int) -> tuple[int | None, int]:
    """The index of each of the two, in an entry with `form_count` forms under the header `plural_forms`.

    The singular is the form for 1, and the plural is the form that most other numbers take. The forms for 0 or 2, as
    in Arabic, often spell the number out. A language with a single form has no singular.
    """
    if form_count <= 1:
        return None, 0

    by_position = 0, form_count - 1
    header = _PLURAL_FORMS.search(plural_forms)
    if header is None or int(header[1]) != form_count:
        return by_position

    try:
        form_for = gettext.c2py(header[2].strip())
        singular = form_for(1)
        other_forms = Counter(form for form in map(form_for, _COUNTS) if form != singular)
    except (ValueError, SyntaxError, ArithmeticError):
        return by_position

    if not other_forms:
        return by_position
    plural, _ = other_forms.most_common(1)[0]
    return singular, plural
