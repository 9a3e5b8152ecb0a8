"""Finds the code blocks of a docs page, each as its language, title and text."""

import re

BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)
