package session

import (
	"bufio"
	"context"
	"errors"
	"io"
	"slices"
)

// definitionSQL reads a table's definition from the catalog, because its owner may
// have added to the shape. Each row is a statement, to run before the rows are in or
// after, or else the format that they can be copied in.
const definitionSQL = `WITH rel AS (SELECT oid, relowner, relnamespace, $1::text AS name FROM pg_class WHERE oid = $1::text::regclass),
col AS (SELECT a.* FROM pg_attribute a, rel WHERE attrelid = rel.oid AND attnum > 0 AND NOT attisdropped)
SELECT 'before', format('SELECT set_config(''role'', %L, true)', pg_get_userbyid(relowner)) FROM rel
  WHERE pg_has_role(session_user, relowner, 'MEMBER')
UNION ALL SELECT 'before', format('CREATE TEMP TABLE %s (%s)', $1::text, string_agg(concat_ws(' ',
    quote_ident(attname), format_type(atttypid, atttypmod), 'COLLATE ' || nullif(attcollation, 0)::regcollation,
    CASE attgenerated WHEN '' THEN 'DEFAULT ' || pg_get_expr(adbin, adrelid)
      ELSE format('GENERATED ALWAYS AS (%s) %s', pg_get_expr(adbin, adrelid), CASE attgenerated WHEN 's' THEN 'STORED' END) END,
    CASE WHEN attnotnull THEN 'NOT NULL' END), ', ' ORDER BY attnum))
  FROM col LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
UNION ALL SELECT 'after', format('ALTER TABLE %s ALTER %I SET STATISTICS %s', $1::text, attname, attstattarget) FROM col
  WHERE attstattarget >= 0
UNION ALL SELECT 'after', format('ALTER TABLE %s ADD CONSTRAINT %I %s', name, conname, pg_get_constraintdef(k.oid))
  FROM rel JOIN pg_constraint k ON conrelid = rel.oid AND contype <> 'n'
UNION ALL SELECT 'after', replace(pg_get_indexdef(indexrelid), format(' ON %s.', relnamespace::regnamespace), ' ON pg_temp.')
  FROM rel JOIN pg_index ON indrelid = rel.oid WHERE NOT EXISTS (SELECT FROM pg_constraint WHERE conindid = indexrelid)
UNION ALL SELECT 'format', CASE WHEN bool_and(t.typsend <> 0 AND coalesce(e.typsend <> 0, true)) THEN 'binary' ELSE 'text' END
  FROM col JOIN pg_type t ON t.oid = atttypid LEFT JOIN pg_type e ON e.oid = t.typelem`

// noTimeout exempts a restart's long statements from a limit that the user set for their own.
const noTimeout = "SELECT set_config('statement_timeout', '0', true)"

// move streams a table to the next session's backend.
func (s *Session) move(ctx context.Context, next *Session, t *table) error {
	name := qualified(t.Name())
	parts := make(map[string][]string)
	err := s.ask(ctx, definitionSQL, texts(name), func(v [][]byte) { parts[string(v[0])] = append(parts[string(v[0])], string(v[1])) })
	if err != nil {
		return err
	}
	format := " (FORMAT " + parts["format"][0] + ")"
	w := next.startCopy(ctx, flight{body: steps(slices.Concat(
		[]string{"BEGIN READ WRITE", noTimeout, asyncCommit}, parts["before"], claimSQL(t),
		[]string{"COPY " + name + " FROM STDIN" + format}, parts["after"], []string{"ANALYZE " + name, "COMMIT"},
	)...)}, nil)

	out := bufio.NewWriterSize(w, copyChunk)
	_, err = s.conn.PgConn().CopyTo(ctx, patient{out}, noTimeout+"; COPY "+name+" TO STDOUT"+format)
	if err = s.observe(ctx, err); err != nil {
		return errors.Join(err, w.finish(err))
	}
	return w.finish(out.Flush())
}

// patient reads on after its writer has failed, because pgconn closes a connection
// whose COPY TO cannot be written. The writer reports the failure when flushed.
type patient struct{ io.Writer }

func (p patient) Write(data []byte) (int, error) {
	_, _ = p.Writer.Write(data)
	return len(data), nil
}
