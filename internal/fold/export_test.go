package fold

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// WithShortTuples is Fold, but it also folds tuples that the server can take as written, so
// that a test can compare the two quickly.
func WithShortTuples(ctx context.Context, conn *pgx.Conn, sql string, args []any) (string, []any, error) {
	return foldLong(ctx, conn, sql, args, 0)
}
