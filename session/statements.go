package session

import (
	"strconv"

	"github.com/jackc/pgx/v5/pgconn"
)

// maxStatements is room for every statement of the default number of idle tables.
const maxStatements = 384

// statements is the cache of our own prepared statements. pgx's cannot serve, because
// it prepares in a round trip of its own, before the table has been created.
type statements struct {
	bySQL   map[string]statement
	last    int
	pending []string // SQL sent to be prepared, and not yet confirmed
	closing []string // names to close with the next flight
}

type statement struct {
	name   string
	number int // in order of preparation
}

// prepare returns the name of a statement for sql that is no older than vouched,
// and queues its preparation if there is none.
func (c *statements) prepare(p *pgconn.Pipeline, sql string, vouched int) string {
	st, ok := c.bySQL[sql]
	if ok && st.number >= vouched {
		return st.name
	}
	if ok {
		c.closing = append(c.closing, st.name)
	} else if c.bySQL == nil {
		c.bySQL = make(map[string]statement)
	}
	c.last++
	st = statement{"pgtemp_" + strconv.Itoa(c.last), c.last}
	c.bySQL[sql] = st
	c.pending = append(c.pending, sql)
	p.SendPrepare(st.name, sql, nil)
	return st.name
}

// oldest returns the lowest number among the steps' statements, or the next to be given.
func (c *statements) oldest(all []step) int {
	number := c.last + 1
	for i := range all {
		if st, ok := c.bySQL[all[i].sql]; ok && all[i].hot {
			number = min(number, st.number)
		}
	}
	return number
}

// confirm notes that the server accepted the next pending statement.
func (c *statements) confirm() { c.pending = c.pending[1:] }

// settle forgets the statements that a failed flight never reached.
func (c *statements) settle() {
	for _, sql := range c.pending {
		c.closing = append(c.closing, c.bySQL[sql].name)
		delete(c.bySQL, sql)
	}
	c.pending = nil
}

// trim empties a full cache, and queues the closing of what was forgotten.
// Closing a statement that does not exist is no error.
func (c *statements) trim(p *pgconn.Pipeline) {
	if len(c.bySQL) > maxStatements {
		c.forgetAll()
	}
	for _, name := range c.closing {
		p.SendDeallocate(name)
	}
	c.closing = nil
}

func (c *statements) forgetAll() {
	for _, st := range c.bySQL {
		c.closing = append(c.closing, st.name)
	}
	clear(c.bySQL)
}
