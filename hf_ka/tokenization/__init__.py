"""The vocabulary substitution, or "surgery", which gives a model pieces for new languages.

Start in `substitution.py`. It takes these steps in order:

1. Check the arguments (`request.py`), and read the tokenizer (`tables.py`, `segmenters.py`) and the text (`texts.py`).
2. See which languages are new (`survey.py`, `added_languages.py`), and what will select their pairs (`markers.py`).
3. Choose the pieces (`planning.py`). It trains new ones (`candidates.py`) and swaps them in (`selection.py`). The
   default strategy is `guarded.py`, with its estimates in `rates.py`.
4. Write the new tokenizer (`writing.py`).
5. Give the model its new rows (`rows.py`), from what each piece translates (`counterparts.py`) or from its spelling
   (`respelling.py`).
6. Measure the result (`measuring.py`) for the report (`report.py`).
"""

from hf_ka.tokenization.report import EVSReport
from hf_ka.tokenization.respelling import respell
from hf_ka.tokenization.substitution import substitute_vocabulary

__all__ = ["EVSReport", "respell", "substitute_vocabulary"]
