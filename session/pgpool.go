package session

import (
	"context"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5/pgconn"
)

// maxPID is the highest process ID that Linux gives out. PgBouncer's made-up ones are
// nearly all higher, so it is spared a question that would leave an error in the server's log.
const maxPID = 1 << 22

// pinnedByPgpool reports whether Pgpool-II is what we connected to. It keeps one backend on
// each node for the whole session, and gives its client the process ID of any of them. A
// pooler in front of it would give another, so the answer to SHOW is not proof enough.
func (s *Session) pinnedByPgpool(ctx context.Context, backendPID string) (bool, error) {
	givenPID := s.conn.PgConn().PID()
	if givenPID > maxPID {
		return false, nil
	}
	pools, err := s.showPools(ctx)
	if err != nil || pools == nil {
		return false, s.observe(ctx, err)
	}
	for _, pids := range backendsBySession(pools) {
		if slices.Contains(pids, backendPID) && slices.Contains(pids, strconv.Itoa(int(givenPID))) {
			return true, nil
		}
	}
	return false, nil
}

// showPools returns Pgpool-II's list of backends, or nil if the question was refused.
// Pgpool-II answers only a simple query that has no other statement in it.
func (s *Session) showPools(ctx context.Context) (*pgconn.Result, error) {
	conn := s.conn.PgConn()
	before := s.status()
	if before != idle {
		if err := conn.Exec(ctx, savepoint).Close(); err != nil {
			return nil, err
		}
	}
	results, err := conn.Exec(ctx, "SHOW pool_pools").ReadAll()
	s.regroup(ctx, before, true)
	if serverError(err).Code != "" && !s.conn.IsClosed() {
		return nil, ctx.Err()
	}
	if err != nil || len(results) != 1 {
		return nil, err
	}
	return results[0], nil
}

// backendsBySession groups the backends' process IDs by Pgpool-II's process and its slot.
func backendsBySession(pools *pgconn.Result) map[[2]string][]string {
	sessions := make(map[[2]string][]string)
	for _, row := range pools.Rows {
		values := make(map[string]string)
		for i, field := range pools.FieldDescriptions {
			values[field.Name] = string(row[i])
		}
		session := [2]string{values["pool_pid"], values["pool_id"]}
		sessions[session] = append(sessions[session], values["pool_backendpid"])
	}
	return sessions
}
