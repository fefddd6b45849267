package pipeline

import (
	"context"

	"github.com/jackc/pgx/v5/pgconn"
)

// Describe returns the types of a statement's parameters and results, in one round trip. It
// does not run the statement, and its failure aborts no transaction.
func (c *Conn) Describe(ctx context.Context, sql string) (*pgconn.StatementDescription, error) {
	if !c.direct {
		sql = NoLoadBalance + sql
	}
	before := c.Status()
	p := c.conn.PgConn().StartPipeline(ctx)
	if before != Idle {
		p.SendQueryParams(beginGuard, nil, nil, nil, nil)
	}
	p.SendPrepare("", sql, nil)
	if before != Idle {
		p.SendQueryParams(endGuard, nil, nil, nil, nil)
	}
	description, inGuard, err := readDescription(p)
	closeErr := p.Close()
	if err == nil {
		err = closeErr
	}
	if err != nil {
		c.rollBackFailed(ctx, before, inGuard)
		return nil, err
	}
	return description, nil
}

// readDescription sends what is queued. It reports whether it stopped inside the savepoint.
func readDescription(p *pgconn.Pipeline) (description *pgconn.StatementDescription, inGuard bool, err error) {
	if err := p.Sync(); err != nil {
		return nil, false, err
	}
	for {
		result, err := p.GetResults()
		if err != nil {
			return nil, inGuard, err
		}
		switch result := result.(type) {
		case *pgconn.StatementDescription:
			description = result
		case *pgconn.ResultReader:
			if _, err := result.Close(); err != nil {
				return nil, inGuard, err
			}
			inGuard = !inGuard
		default:
			return description, inGuard, nil
		}
	}
}
