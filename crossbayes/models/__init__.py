"""The model language: its parser, its checker, and the passes that lower it to a program."""
