package pipeline

import (
	"strconv"

	"github.com/jackc/pgx/v5/pgconn"
)

// maxPrepared is room for every statement of the default number of idle tables.
const maxPrepared = 384

// preparedCache holds our own prepared statements. pgx's cache cannot serve, because it
// prepares in a round trip of its own, before the table has been created.
type preparedCache struct {
	bySQL       map[string]preparedStatement
	lastNumber  int
	unconfirmed []string // SQL that has been sent to be prepared
	forgotten   []string // names to close with the next batch
	closing     int      // how many of those are in the batch that is being queued
}

type preparedStatement struct {
	name        string
	number      int                          // in order of preparation
	description *pgconn.StatementDescription // nil until the server has accepted it
}

func (st *preparedStatement) send(p *pgconn.Pipeline, args [][]byte, formats []int16) {
	if st.description == nil {
		p.SendQueryPrepared(st.name, args, formats, nil)
	} else {
		p.SendQueryStatement(st.description, args, formats, nil) // spares the server a description
	}
}

// add queues the preparation of text, and caches it under sql in place of any earlier statement.
func (c *preparedCache) add(p *pgconn.Pipeline, sql, text string) preparedStatement {
	c.forget(sql)
	if c.bySQL == nil {
		c.bySQL = make(map[string]preparedStatement)
	}
	c.lastNumber++
	st := preparedStatement{name: "pgtemp_" + strconv.Itoa(c.lastNumber), number: c.lastNumber}
	c.bySQL[sql] = st
	c.unconfirmed = append(c.unconfirmed, sql)
	p.SendPrepare(st.name, text, nil)
	return st
}

func (c *preparedCache) forget(sql string) {
	if st, ok := c.bySQL[sql]; ok {
		c.forgotten = append(c.forgotten, st.name)
		delete(c.bySQL, sql)
	}
}

// oldest returns the lowest number among the statements, or the next to be given.
func (c *preparedCache) oldest(all []Statement) int {
	number := c.lastNumber + 1
	for i := range all {
		if st, ok := c.bySQL[all[i].SQL]; ok && all[i].Prepare {
			number = min(number, st.number)
		}
	}
	return number
}

// confirm notes that the server has accepted the next statement.
func (c *preparedCache) confirm(description *pgconn.StatementDescription) {
	sql := c.unconfirmed[0]
	c.unconfirmed = c.unconfirmed[1:]
	st := c.bySQL[sql]
	description.Name = st.name
	st.description = description
	c.bySQL[sql] = st
}

// forgetUnconfirmed forgets the statements that a failed batch never reached.
func (c *preparedCache) forgetUnconfirmed() {
	for _, sql := range c.unconfirmed {
		c.forget(sql)
	}
	c.unconfirmed = nil
}

func (c *preparedCache) forgetIfFull() {
	if len(c.bySQL) > maxPrepared {
		c.forgetAll()
	}
}

// closeForgotten empties a full cache, and queues the closing of what was forgotten.
// Closing a statement that does not exist is no error.
func (c *preparedCache) closeForgotten(p *pgconn.Pipeline) {
	c.forgetIfFull()
	for _, name := range c.forgotten {
		p.SendDeallocate(name)
	}
	c.closing = len(c.forgotten)
}

// closingSent notes that the batch has gone. One whose context has ended never does.
func (c *preparedCache) closingSent() { c.forgotten = c.forgotten[c.closing:] }

func (c *preparedCache) forgetAll() {
	for _, st := range c.bySQL {
		c.forgotten = append(c.forgotten, st.name)
	}
	clear(c.bySQL)
}
