"""The routes of /v1, with a module for each subject.

Each route calls the same operation as the matching command. A handler's name, docstring and
annotations become its entry in the OpenAPI document.
"""
