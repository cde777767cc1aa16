"""One call's worth of rows to import."""


