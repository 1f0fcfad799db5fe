"""The JSON documents that commands print and store, as types. The manual says what each key means.

A key that is `NotRequired` is absent where it does not apply, or from a result that an earlier release stored.
"""
