-- Everything that a write can set off, and what follows from that for a batch. See reach.h.
--
--   $1  the tables that the statement writes
--   $2  the columns of its key, which it never changes; empty if that is not known
--   $3  the text of the user's own statement, or ''
--   $4  the tables that the user's own statement reads
--
-- It walks a graph whose nodes are the statement, functions, types and tables. A table is
--
--   written   by the statement, or by a cascade from it
--   scanned   by the user's own statement
--   inserted  into by code
--   changed   by code in another way
--   read      by code or by a policy
--
-- Stored expressions say exactly what they use. A function's source is searched for the names of
-- tables and functions, so a comment or a variable can add one too many, which is safe.

WITH RECURSIVE family(id) AS (
    SELECT unnest($1::oid[])
    UNION SELECT inhrelid FROM family JOIN pg_inherits ON inhparent = id
),
-- Parts of regular expressions for a function's source.
syntax(gap, word, schema, verb, statement_start) AS (
    VALUES ('(?:\s|--[^\n]*\n|/\*(?:[^*]|\*+[^*/])*\*+/)',
            '((?:[\w$]|[^\x01-\x7f])+)',
            '(?:(?:"[^"]+"|(?:[\w$]|[^\x01-\x7f])+)\s*\.\s*)?',
            '\m(insert\s+into|update|delete\s+from|merge\s+into|truncate)',
            '(?:^|;|\m(?:begin|then|else|loop)\M)')
),
node(kind, id) AS (
    SELECT 'written', id FROM family
    UNION SELECT 'scanned', unnest($4::oid[])
    UNION SELECT 'statement', 0::oid
    UNION
    SELECT next.* FROM node, LATERAL (
        WITH writable AS (SELECT WHERE node.kind IN ('written', 'inserted', 'changed')),
        any_table AS (SELECT FROM writable UNION ALL SELECT WHERE node.kind IN ('read', 'scanned')),

        -- Each stored expression, and what becomes of the tables that it names.
        expression(tree, use) AS (
            SELECT conbin::text, 'read' FROM writable, pg_constraint WHERE conrelid = node.id
            UNION ALL SELECT adbin::text, 'read' FROM writable, pg_attrdef WHERE adrelid = node.id
            UNION ALL SELECT tgqual::text, 'read' FROM writable, pg_trigger WHERE tgrelid = node.id
            UNION ALL SELECT concat(polqual, polwithcheck), 'read' FROM any_table, pg_policy
                      WHERE polrelid = node.id AND row_security_active(node.id)
            UNION ALL SELECT concat(ev_qual, ev_action),
                             CASE ev_type WHEN '1' THEN node.kind ELSE 'changed' END
                      FROM any_table, pg_rewrite
                      WHERE ev_class = node.id AND (ev_type = '1' OR EXISTS (TABLE writable))
            UNION ALL SELECT conbin::text, 'read' FROM pg_constraint
                      WHERE node.kind = 'type' AND contypid = node.id
            UNION ALL SELECT typdefaultbin::text, 'read' FROM pg_type
                      WHERE node.kind = 'type' AND oid = node.id
            UNION ALL SELECT prosqlbody::text, 'changed' FROM pg_proc
                      WHERE node.kind = 'function' AND oid = node.id),

        code(source) AS (
            SELECT $3::text WHERE node.kind = 'statement'
            UNION ALL
            -- Without the messages that it raises, and the comments that are certainly such.
            SELECT concat(regexp_replace(prosrc, '\mraise\s+(\w+\s+)?''[^''\\]*''|--[^''"$*\n]*\n', ' ', 'gi'),
                          ' ', proconfig)
            FROM pg_proc
            WHERE node.kind = 'function' AND oid = node.id AND prolang NOT IN (12, 13) -- internal, C
            UNION ALL -- a trigger's arguments, which may be tables for its function to change
            SELECT replace('\000' || encode(tgargs, 'escape'), '\000', ' update ')
            FROM writable, pg_trigger WHERE tgrelid = node.id AND tgnargs > 0),

        -- Each word but a field of NEW or OLD, with the verb before it if there is one; and whatever
        -- may be a quoted name.
        named(name, use, source) AS (
            SELECT DISTINCT name::name,
                   CASE WHEN found[1] IS NULL THEN 'read'
                        WHEN found[1] ~* '^insert' AND source !~* '\mon\s+conflict\M' THEN 'inserted'
                        ELSE 'changed' END,
                   source
            FROM code, syntax,
                 regexp_matches(source, format('(?:%s%s+(?:(?:only|table)\s+)?%s"?|\m(new|old)\."?)?%s',
                                               verb, gap, schema, word), 'gi') AS found,
                 unnest(ARRAY[found[3], lower(found[3] COLLATE "C")]) AS name
            WHERE found[2] IS NULL
            UNION
            SELECT piece::name, 'changed', source FROM code, string_to_table(source, '"') AS piece
            WHERE piece ~ '[^\w$]')

        SELECT CASE found[1] WHEN 'rel' THEN use ELSE 'function' END, found[2]::oid
        FROM expression, regexp_matches(tree, ':(rel|func|opfunc|aggfno)id (\d+)', 'g') AS found
        -- Of what is built in, only set_config matters.
        WHERE found[2]::oid >= 16384 OR found[2]::oid = 'pg_catalog.set_config'::regproc

        UNION ALL
        SELECT use, c.oid FROM named JOIN pg_class c ON relname = name
        WHERE node.kind <> 'statement' AND c.oid >= 16384 AND relkind IN ('r', 'p', 'v', 'm', 'f')
          AND (pg_table_is_visible(c.oid) OR strpos(lower(source),
               (SELECT lower(nspname) FROM pg_namespace WHERE oid = relnamespace) COLLATE "default") > 0)

        UNION ALL
        SELECT 'function', p.oid FROM named JOIN pg_proc p ON proname = name
        WHERE (p.oid >= 16384 OR proname = 'set_config') AND prorettype <> 'trigger'::regtype

        UNION ALL
        SELECT 'function', tgfoid FROM writable, pg_trigger
        WHERE tgrelid = node.id AND NOT tgisinternal

        UNION ALL
        SELECT node.kind, inhrelid FROM any_table, pg_inherits WHERE inhparent = node.id

        -- An update cascades only from columns that can change.
        UNION ALL
        SELECT CASE node.kind WHEN 'written' THEN 'written' ELSE 'changed' END, k.conrelid
        FROM pg_trigger t JOIN pg_constraint k ON k.oid = tgconstraint
        WHERE node.kind IN ('written', 'changed') AND tgrelid = node.id AND confrelid = node.id
          AND (confdeltype IN ('c', 'n', 'd') OR confupdtype IN ('c', 'n', 'd') AND CASE
               WHEN node.kind = 'changed' THEN true
               WHEN node.id IN (TABLE family) THEN EXISTS (
                   SELECT FROM pg_attribute
                   WHERE attrelid = node.id AND attnum = ANY (confkey) AND attname <> ALL ($2::name[]))
               ELSE EXISTS (SELECT FROM pg_constraint own WHERE own.conrelid = node.id
                            AND own.contype = 'f' AND own.conkey && k.confkey) END)

        UNION ALL
        SELECT 'type', type FROM (
            SELECT atttypid FROM writable, pg_attribute WHERE attrelid = node.id AND attnum > 0
            UNION ALL
            SELECT unnest(ARRAY[typbasetype, typelem, atttypid, rngsubtype])
            FROM pg_type t LEFT JOIN pg_attribute ON attrelid = typrelid
                           LEFT JOIN pg_range ON rngtypid = t.oid
            WHERE node.kind = 'type' AND t.oid = node.id) AS types(type)
        WHERE type >= 16384
    ) AS next
),

relation AS (
    SELECT c.oid AS id, c.relkind, c.relispartition, array_agg(kind) AS kinds,
           bool_or(kind = 'written') AS is_written,
           bool_or(kind NOT IN ('read', 'scanned')) AS is_writable,
           c.relhastriggers, c.relhasrules, c.relhassubclass, c.relchecks,
           coalesce(pg_partition_root(c.oid), c.oid) AS root
    FROM node JOIN pg_class c ON c.oid = id
    WHERE kind NOT IN ('statement', 'function', 'type') GROUP BY c.oid
),
user_trigger AS (
    SELECT tgname, tgrelid, tgtype, tgfoid FROM relation JOIN pg_trigger ON tgrelid = id
    WHERE is_writable AND NOT tgisinternal
),
user_rule AS (
    SELECT rulename, ev_class, ev_type, is_instead FROM relation JOIN pg_rewrite ON ev_class = id
    WHERE is_writable AND ev_type <> '1'
),
-- A compiled function that is no trigger, such as an extension's operator, just computes a value.
-- What an opaque one does with tables cannot be seen; PostgreSQL's own triggers do nothing with any.
routine AS (
    SELECT p.oid AS id, proname, prosrc, lanname IN ('c', 'internal') AS is_compiled,
           CASE WHEN lanname IN ('sql', 'plpgsql') THEN prosrc ~* '\mexecute\M'
                ELSE p.oid >= 16384 AND prosrc NOT IN ('moddatetime', 'autoinc', 'insert_username')
           END AS is_opaque
    FROM node JOIN pg_proc p ON p.oid = id JOIN pg_language l ON l.oid = prolang
    WHERE kind = 'function' AND (lanname NOT IN ('c', 'internal') OR proname = 'set_config'
                                 OR prorettype = 'trigger'::regtype)
),
-- A constraint that is checked by a trigger, on either of a foreign key's tables.
checked AS (
    SELECT DISTINCT k.oid, conname, connamespace, contype, condeferrable, condeferred, conparentid,
           conrelid, confrelid, confkey, confdeltype, confupdtype
    FROM relation JOIN pg_trigger ON tgrelid = id JOIN pg_constraint k ON k.oid = tgconstraint
    WHERE is_writable
),
-- The foreign keys among the tables that one statement can write.
inner_key AS (
    SELECT k.*, child.root AS child FROM checked k
    JOIN relation child ON child.id = conrelid AND child.is_written
    WHERE coalesce(pg_partition_root(confrelid), confrelid) IN (SELECT root FROM relation WHERE is_written)
),
circular_key AS (SELECT * FROM inner_key WHERE conrelid IN (TABLE family)),

-- Why one statement for several writes could differ from a statement for each.
reason(rank, text) AS (
    SELECT 1, format('the trigger %I on %s', tgname, tgrelid::regclass) FROM user_trigger
    UNION ALL SELECT 2, format('the rule %I on %s', rulename, ev_class::regclass) FROM user_rule
    UNION ALL SELECT 3, format('the function %I', proname) FROM routine
    UNION ALL SELECT 4, format('a policy that reads %s', id::regclass) FROM relation
              WHERE 'read' = ANY (kinds)
    UNION ALL SELECT 5, format('the foreign key %I, which leads back to the table', conname)
              FROM circular_key
    UNION ALL SELECT 6, format('the deferrable constraint %I', conname) FROM checked
              WHERE condeferrable AND contype <> 'f'
    UNION ALL SELECT 7, format('the tables that inherit from %s', id::regclass) FROM relation
              WHERE relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = id)
    UNION ALL SELECT 8, format('the foreign table %s', id::regclass) FROM relation
              WHERE relkind = 'f'
    -- One write's cascade could remove the row that would have refused another's.
    UNION ALL SELECT 9, format('cascades that meet in %s', child::regclass) FROM inner_key
              WHERE conparentid = 0 GROUP BY child HAVING count(*) > 1 AND bool_or(confdeltype <> 'c')
    -- One write could supply the referenced value that another takes away.
    UNION ALL SELECT 10, format('the foreign key %I, which refers to more than the key', conname)
              FROM checked JOIN pg_attribute ON attrelid = confrelid AND attnum = ANY (confkey)
              WHERE confrelid IN (TABLE family) AND confupdtype = 'a'
                AND cardinality($2::name[]) > 0 AND attname <> ALL ($2::name[])
),
opaque AS (SELECT * FROM routine WHERE is_opaque),
own_trigger AS (
    SELECT tgtype, prosrc FROM user_trigger JOIN routine ON id = tgfoid
    WHERE tgrelid IN (TABLE family) AND tgtype & 3 = 3 -- BEFORE, FOR EACH ROW
),
own_rule AS (SELECT * FROM user_rule WHERE ev_class IN (TABLE family))

SELECT
    (SELECT text FROM reason ORDER BY rank, text LIMIT 1) AS reason,
    EXISTS (TABLE routine) OR EXISTS (TABLE user_rule) AS runs_code,
    EXISTS (SELECT FROM relation WHERE kinds && '{read, changed}' OR relkind = 'f'
                                    OR is_writable AND 'scanned' = ANY (kinds)
                                    OR is_written AND 'inserted' = ANY (kinds))
        OR EXISTS (TABLE opaque) OR EXISTS (TABLE circular_key) AS writes_interact,
    EXISTS (SELECT FROM opaque WHERE NOT is_compiled) OR EXISTS (
        SELECT FROM routine, syntax
        WHERE proname = 'set_config' OR prosrc ~* (statement_start || gap || '*(set|reset)\M')
           OR prosrc ~* '\m(create|local|global|into|replace)\s+temp(orary)?\M|\mpg_temp\M') AS keeps_state,
    EXISTS (TABLE own_trigger) OR EXISTS (SELECT FROM own_rule WHERE is_instead) AS may_skip,
    EXISTS (TABLE own_rule) AS has_rules,
    EXISTS (SELECT FROM own_rule WHERE NOT is_instead) AS has_also_rules,
    EXISTS (SELECT FROM pg_inherits JOIN relation ON id = inhparent
            WHERE inhparent = ANY ($1::oid[]) AND relkind = 'r') AS has_heirs,
    EXISTS (SELECT FROM own_trigger WHERE tgtype & 4 = 4 AND prosrc ~* '\mreturn\s+null\M') -- INSERT
        OR EXISTS (SELECT FROM own_rule WHERE is_instead AND ev_type = '3') AS diverts_inserts,
    EXISTS (TABLE opaque) OR EXISTS (SELECT FROM checked WHERE condeferrable) AS defers,

    -- The application's own settings, where the code spells them out.
    (SELECT string_agg(DISTINCT format('set_config(%L, NULL, false)', found[1]), ', ')
     FROM routine, regexp_matches(prosrc, '\m(?:set_config\s*\(\s*''|set\s+(?:session\s+)?)'
                                          '([a-z_]\w*(?:\.[a-z_]\w*)+)', 'gi') AS found) AS settings,

    -- SET CONSTRAINTS takes a name for all constraints in a schema that have it.
    CASE WHEN NOT EXISTS (SELECT FROM checked WHERE condeferrable AND NOT condeferred) THEN 'ALL'
    ELSE (SELECT string_agg(DISTINCT format('%s.%I', connamespace::regnamespace, conname), ', ')
          FROM checked k
          WHERE condeferred AND has_schema_privilege(connamespace, 'USAGE') AND NOT EXISTS (
              SELECT FROM pg_constraint twin WHERE NOT twin.condeferred
              AND (twin.conname, twin.connamespace) = (k.conname, k.connamespace)))
    END AS deferred,

    CASE WHEN $3::text <> '' THEN hashtext($3::text)
         ELSE (SELECT root::oid::int4 FROM relation WHERE id = ($1::oid[])[1]) END AS turn,
    ARRAY(SELECT DISTINCT root::oid::int4 FROM relation WHERE is_writable) AS writes,
    ARRAY(SELECT DISTINCT root::oid::int4 FROM relation
          WHERE kinds && '{written, changed}' OR is_writable AND kinds && '{read, scanned}') AS changes,
    ARRAY(SELECT DISTINCT root::oid::int4 FROM relation WHERE kinds <> '{inserted}') AS uses,
    current_setting('default_transaction_isolation') NOT LIKE 'read %' AS keeps_snapshot,

    -- What the code calls or takes for a table, which may not exist yet.
    (SELECT quote_literal(array_agg(DISTINCT name))
     FROM routine, syntax,
          regexp_matches(prosrc, format('\m(?:from|join|into|update)\s+%s"?%s|%2$s"?\s*\(', schema, word),
                         'gi') AS found,
          coalesce(found[1], found[2]) AS spelled,
          unnest(ARRAY[spelled, lower(spelled COLLATE "C")]) AS name
     HAVING count(*) > 0) AS names,
    ARRAY(SELECT DISTINCT id FROM node WHERE kind <> 'statement') AS objects,
    ARRAY(SELECT id FROM relation WHERE is_written) AS written,
    ARRAY(SELECT id FROM relation
          WHERE is_writable AND ($3::text <> '' OR id NOT IN (TABLE family) OR kinds && '{inserted, changed}'
                                 OR EXISTS (TABLE circular_key) AND EXISTS (
                                     SELECT FROM inner_key WHERE confdeltype IN ('c', 'n', 'd')
                                                              OR confupdtype IN ('c', 'n', 'd')))) AS other_rows,
    EXISTS (SELECT FROM checked JOIN pg_attribute ON attrelid = confrelid AND attnum = ANY (confkey)
            WHERE confrelid IN (TABLE family) AND confupdtype IN ('c', 'n', 'd')
              AND attname <> ALL ($2::name[])) AS updates_cascade,
    EXISTS (SELECT FROM relation WHERE relhastriggers) AS watch_triggers,
    EXISTS (SELECT FROM relation WHERE relhasrules) AS watch_rules,
    EXISTS (SELECT FROM relation WHERE relhassubclass) AS watch_children,
    EXISTS (SELECT FROM relation WHERE relchecks > 0) AS watch_checks,
    EXISTS (SELECT FROM relation WHERE row_security_active(id)) AS watch_policies,
    EXISTS (SELECT FROM relation WHERE id NOT IN (TABLE family)) OR $3::text <> '' AS watch_defaults,
    EXISTS (SELECT FROM node WHERE kind = 'function') AS watch_functions,
    EXISTS (SELECT FROM node WHERE kind = 'type') AS watch_types
