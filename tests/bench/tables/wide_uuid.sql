-- Keys are spelled as in values.h.
\set key_type uuid
\set key '(lpad(to_hex(n), 8, ''0'') || ''-0000-4000-8000-000000000000'')::uuid'
\ir wide.sql
