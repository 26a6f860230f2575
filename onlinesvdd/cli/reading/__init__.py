"""From bytes to blocks of numbers, in bounded memory, by one pipeline for every format.

`source` gives blocks of cells, `roles` adds each row's time, key and tag, `long` turns a long table
into a wide one, and `table` reads the numbers.
"""
