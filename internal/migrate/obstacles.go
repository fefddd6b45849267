package migrate

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// obstaclesSQL finds the contents of the temp schema through pg_depend, which has an index
// for the purpose where pg_class has none.
const obstaclesSQL = `WITH temp AS (
  SELECT pg_describe_object(d.classid, d.objid, 0) AS description, c.*, coalesce(c.relname = ANY ($1::name[]), false) AS ours
  FROM pg_depend d LEFT JOIN pg_class c ON d.classid = 'pg_class'::regclass AND c.oid = d.objid
  WHERE d.refclassid = 'pg_namespace'::regclass AND d.refobjid = pg_my_temp_schema()
)
SELECT DISTINCT 'an advisory lock' FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()
UNION ALL SELECT format('LISTEN %I', channel) FROM pg_listening_channels() channel
UNION ALL SELECT format('the held cursor %I', name) FROM pg_cursors WHERE is_holdable
UNION ALL SELECT 'the temporary ' || description FROM temp WHERE NOT ours
UNION ALL SELECT 'a trigger, rule or foreign key on ' || description FROM temp WHERE ours AND (relhastriggers OR relhasrules)
UNION ALL SELECT 'a parent of ' || description FROM temp WHERE ours AND EXISTS (SELECT FROM pg_inherits WHERE inhrelid = temp.oid)
UNION ALL SELECT 'a policy or row-level security on ' || description FROM temp WHERE ours AND (
  relforcerowsecurity
  OR EXISTS (SELECT FROM pg_policy WHERE polrelid = temp.oid AND NOT (polname = 'pgtemp' AND polpermissive))
  OR relrowsecurity AND NOT EXISTS (SELECT FROM pg_policy WHERE polrelid = temp.oid))
UNION ALL SELECT pg_describe_object(d.classid, d.objid, d.objsubid) || ', whose type is a temp table''s'
  FROM pg_type t JOIN pg_depend d ON d.refclassid = 'pg_type'::regclass AND d.refobjid = t.oid
  JOIN pg_class c ON d.classid = 'pg_class'::regclass AND c.oid = d.objid AND c.relpersistence <> 't'
  WHERE t.typnamespace = pg_my_temp_schema()`

// CheckObstacles returns a refusal that names all that the backend holds and that cannot
// move, settings aside. ours has the bare names of the temp tables that the caller will copy
// or can do without. They may have row-level security, if it is not forced and their only
// policy is a permissive one named pgtemp.
func CheckObstacles(ctx context.Context, conn *pgx.Conn, ours []string) error {
	held, err := queryStrings(ctx, conn, obstaclesSQL, ours)
	if err != nil {
		return err
	}
	return refuseHeld(held)
}
