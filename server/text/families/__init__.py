"""Model families, by the name that a folder's manifest gives."""

from ct2serve.text.families.base import Family
from ct2serve.text.families.m2m100 import M2M100
from ct2serve.text.families.madlad import Madlad
from ct2serve.text.families.marian import Marian
from ct2serve.text.families.t5 import T5

FAMILIES: dict[str, type[Family]] = {
    "plain": Family,
    "t5": T5,
    "madlad": Madlad,
    "marian": Marian,
    "m2m100": M2M100,
    "nllb": M2M100,
}
