package catalog

import (
	"context"
	"fmt"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
)

// TryDescribe returns the types of a statement's parameters and columns, or nil if the server
// finds fault with the statement. It runs nothing, aborts no transaction and leaves nothing
// prepared, so any backend of a pooler can answer.
func (c *Catalog) TryDescribe(ctx context.Context, sql string) (*pgconn.StatementDescription, error) {
	description, err := c.describeGuarded(ctx, pipeline.NoLoadBalance+sql)
	if Refused(err) && c.Conn.Status() != pipeline.Aborted {
		return nil, nil
	}
	return description, err
}

// Refused reports whether the server found fault with a statement's text, names, types or values.
func Refused(err error) bool {
	code := pipeline.ServerError(err).Code
	return pgerrcode.IsSyntaxErrororAccessRuleViolation(code) || pgerrcode.IsDataException(code) ||
		code == pgerrcode.FeatureNotSupported || code == pgerrcode.InvalidSchemaName
}

func (c *Catalog) describeGuarded(ctx context.Context, sql string) (*pgconn.StatementDescription, error) {
	conn := c.Conn.Pgx().PgConn()
	if c.Conn.Status() == pipeline.Idle {
		return conn.Prepare(ctx, "", sql, nil)
	}
	if err := conn.Exec(ctx, "SAVEPOINT pgtemp_describe").Close(); err != nil {
		return nil, err
	}
	description, err := conn.Prepare(ctx, "", sql, nil)
	ctx, cancel := pipeline.Detach(ctx)
	defer cancel()
	endErr := conn.Exec(ctx, "ROLLBACK TO pgtemp_describe; RELEASE pgtemp_describe").Close()
	if endErr != nil && (err == nil || Refused(err)) {
		return nil, endErr
	}
	return description, err
}

// TypeInfo is what the choice of a type for a value needs to know of it.
type TypeInfo struct {
	// Spelling has no schema if the search path finds the type, and so follows that path.
	Spelling string
	// IsString is set for text and for the types that compare with it, such as citext.
	IsString bool
	// Usable is set if a column can have the type, and the role can name it.
	Usable bool
}

// InfoOf asks the server about a type.
func (c *Catalog) InfoOf(ctx context.Context, oid uint32) (info TypeInfo, err error) {
	err = c.Conn.Query(ctx, pipeline.Statement{
		SQL:  "SELECT format_type(oid, -1), typcategory = 'S', typtype <> 'p' AND has_schema_privilege(typnamespace, 'USAGE') FROM pg_type WHERE oid = $1",
		Args: pipeline.Text(fmt.Sprint(oid)),
		Scan: []any{&info.Spelling, &info.IsString, &info.Usable},
	})
	return info, err
}
