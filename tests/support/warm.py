"""Imported by the process that tests' children fork from, so that none of them compiles the prompts again."""

from roundtable.workflow.prompts import Prompts, prompt_texts

_prompts = Prompts(texts := prompt_texts(short=False, overrides=None))
for _name in texts:
    _prompts._sandbox.compiled(_name)
