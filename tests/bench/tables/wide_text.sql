-- Keys are spelled as in values.h.
\set key_type text
\set key '''key-'' || lpad(to_hex(n), 8, ''0'')'
\ir wide.sql
