package session

import (
	"strconv"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
)

// definitionSQL sums up the pg_class row c, and changes with any DDL on that table. Each
// column, and each index, constraint, trigger, rule, policy or view that depends on the
// table, has a catalog row whose xmin says which transaction last wrote it. TRUNCATE and
// ANALYZE write none of those. A table with statistics serves only the role that can read them.
const definitionSQL = `concat_ws(' ', c.oid, c.relowner, c.relacl, c.reloptions, c.reloftype, c.relforcerowsecurity,
  CASE WHEN c.relrowsecurity THEN pg_get_userbyid(c.relowner) = current_user END,
  ARRAY(SELECT xmin FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0),
  ARRAY(SELECT xmin FROM pg_depend WHERE refclassid = 'pg_class'::regclass AND refobjid = c.oid))`

const toastSizeSQL = "coalesce(pg_relation_size(nullif(reltoastrelid, 0)), 0)"

const (
	definitionUnchanged pipeline.Assertion = "pgtemp: the table has been altered"
	notBloated          pipeline.Assertion = "pgtemp: the table must first be truncated"
)

// checkSQL fails unless the table $1 exists and has the definition $2, if that is not empty,
// and at most $5 bytes, if that is not zero. It writes the token $4 to the setting $3 or, if $4
// is empty, reads it.
var checkSQL = `SELECT oid, bytes, ` + toastSizeSQL + `, definition,
  coalesce(CASE $4::text WHEN '' THEN current_setting($3, true) ELSE set_config($3, $4, false) END, ''),
  ` + definitionUnchanged.SQL("$2::text IN ('', definition)") + `, ` + notBloated.SQL("$5::int8 = 0 OR bytes <= $5") + `
FROM (SELECT c.oid, c.reltoastrelid, pg_relation_size(c.oid) AS bytes, ` + definitionSQL + ` AS definition
  FROM pg_class c WHERE c.oid = $1::regclass OFFSET 0) t`

// briefCheckSQL is checkSQL without the sizes and the token, which are much of its cost.
var briefCheckSQL = "SELECT " + definitionUnchanged.SQL("$2::text = "+definitionSQL) + " FROM pg_class c WHERE c.oid = $1::regclass"

// tableCheck is one run of checkSQL, which comes before a table is emptied or filled.
type tableCheck struct {
	// maxPages, unless it is zero, makes the check fail for a bigger table.
	maxPages int

	oid        uint32
	bytes      int64
	toastBytes int
	definition string
	token      string
}

// statement returns the check, whose results go into c. The table's size is recorded at once,
// or a DELETE that times out on a bloated table would do so at every lease.
func (c *tableCheck) statement(t *table, definition, newToken string) pipeline.Statement {
	return pipeline.Statement{
		SQL:     checkSQL,
		Prepare: true,
		Args:    pipeline.Text(qualified(t.Name()), definition, t.Data.tokenSetting, newToken, strconv.Itoa(c.maxPages*pageSize)),
		Scan:    []any{&c.oid, &c.bytes, &c.toastBytes, &c.definition, &c.token, nil, nil},
		Done:    func([]pgconn.FieldDescription, pgconn.CommandTag) { c.noteSize(t) },
	}
}

// briefStatement returns the brief check. Its results in c are what is believed already.
func (c *tableCheck) briefStatement(t *table) pipeline.Statement {
	state := &t.Data
	*c = tableCheck{oid: state.oid, definition: state.definition}
	return pipeline.Statement{SQL: briefCheckSQL, Prepare: true, Args: pipeline.Text(qualified(t.Name()), state.definition)}
}

// noteSize records the size that the check found.
func (c *tableCheck) noteSize(t *table) {
	t.Data.size.pages = int(c.bytes / pageSize)
	t.Data.size.bytes = c.toastBytes
}

// declare records that the table, as the check found it, is what we made it.
func (c *tableCheck) declare(t *table) {
	t.Data.oid = c.oid
	t.Data.definition = c.definition
}
