package fold

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// WithShortTuples is Fold, but it folds tuples whatever that costs, so that a test can
// compare them with few enough for the server to take as written.
func WithShortTuples(ctx context.Context, conn *pgx.Conn, sql string, args []any) (string, []any, error) {
	return foldLong(ctx, conn, sql, args, 0)
}
