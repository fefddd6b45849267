package session

import (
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

const definitionUnchanged pipeline.Assertion = "pgtemp: the table has been altered"

// checkSQL fails unless the table $1 exists and has the definition $2, if that is not empty.
// It writes the token $4 to the setting $3 or, if $4 is empty, reads it.
var checkSQL = `SELECT oid, pg_relation_size(oid), ` + toastSizeSQL + `, definition,
  coalesce(CASE $4::text WHEN '' THEN current_setting($3, true) ELSE set_config($3, $4, false) END, ''),
  ` + definitionUnchanged.SQL("$2::text IN ('', definition)") + `
FROM (SELECT c.oid, c.reltoastrelid, ` + definitionSQL + ` AS definition FROM pg_class c WHERE c.oid = $1::regclass OFFSET 0) t`

// briefCheckSQL is checkSQL without the sizes and the token, which are much of its cost.
var briefCheckSQL = "SELECT " + definitionUnchanged.SQL("$2::text = "+definitionSQL) + " FROM pg_class c WHERE c.oid = $1::regclass"

// tableCheck is one run of checkSQL, which comes before a table is emptied or filled.
type tableCheck struct {
	oid        uint32
	bytes      int64
	toastBytes int
	definition string
	token      string
}

// statement returns the check, whose results go into c.
func (c *tableCheck) statement(t *table, definition, newToken string) pipeline.Statement {
	return pipeline.Statement{
		SQL:     checkSQL,
		Prepare: true,
		Args:    pipeline.Text(qualified(t.Name()), definition, t.Data.tokenSetting, newToken),
		Scan:    []any{&c.oid, &c.bytes, &c.toastBytes, &c.definition, &c.token, nil},
	}
}

// briefStatement returns the brief check. Its results in c are what is believed already.
func (c *tableCheck) briefStatement(t *table) pipeline.Statement {
	state := &t.Data
	*c = tableCheck{oid: state.oid, bytes: int64(state.size.pages) * pageSize, toastBytes: state.size.bytes, definition: state.definition}
	return pipeline.Statement{SQL: briefCheckSQL, Prepare: true, Args: pipeline.Text(qualified(t.Name()), state.definition)}
}

func (c *tableCheck) pages() int { return int(c.bytes / pageSize) }

// noteSize records the size that the check found.
func (c *tableCheck) noteSize(t *table) {
	t.Data.size.pages = c.pages()
	t.Data.size.bytes = c.toastBytes
}

// declare records that the table, as the check found it, is what we made it.
func (c *tableCheck) declare(t *table) {
	t.Data.oid = c.oid
	t.Data.definition = c.definition
}
