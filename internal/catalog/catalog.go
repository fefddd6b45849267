// Package catalog describes types, columns and indexes as the server has them, and caches
// the answers for each connection. It knows nothing of leases.
//
// A cached answer can go out of date. Statements that rest on one carry an assertion, and
// [Catalog.Retry] asks again when they fail.
package catalog

import (
	"errors"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/gopgtemp/go-pgtemp/internal/pipeline"
	"github.com/gopgtemp/go-pgtemp/internal/rowenc"
)

// Unchanged is the assertion that a cached description still holds.
const Unchanged pipeline.Assertion = "pgtemp: a type or a table has changed"

// Catalog is one connection's cache. It belongs to the goroutine that uses the connection.
type Catalog struct {
	Conn *pipeline.Conn

	caches map[any]any // from a *Cache[K, V] to its map[K]V
	hits   int
}

const customDataKey = "github.com/gopgtemp/go-pgtemp/catalog"

// For returns the connection's Catalog, and makes one on first use.
func For(conn *pgx.Conn) *Catalog {
	data := conn.PgConn().CustomData()
	c, ok := data[customDataKey].(*Catalog)
	if !ok {
		c = &Catalog{Conn: pipeline.For(conn), caches: make(map[any]any)}
		data[customDataKey] = c
		rowenc.Register(conn.TypeMap())
	}
	return c
}

// Forget empties every cache.
func (c *Catalog) Forget() { clear(c.caches) }

// Retry calls work. If that used a cached description and failed in a way that a changed
// one could explain, Retry forgets them all. It then calls work once more, unless the
// transaction is aborted or repeatable says no, as it must once a stream has been read.
func (c *Catalog) Retry(repeatable func() bool, work func() error) error {
	before := c.hits
	err := work()
	if err == nil || c.hits == before || !mayBeStale(err) {
		return err
	}
	c.Forget()
	if c.Conn.Status() == pipeline.Aborted || !repeatable() {
		return err
	}
	return work()
}

func mayBeStale(err error) bool {
	var unencodable *rowenc.ValueError
	code := pipeline.ServerError(err).Code
	return errors.As(err, &unencodable) || pgerrcode.IsDataException(code) || pgerrcode.IsSyntaxErrororAccessRuleViolation(code) ||
		code == pgerrcode.InvalidSchemaName || code == pgerrcode.CardinalityViolation
}

// maxCached bounds each cache, because a program can invent keys without end.
const maxCached = 256

// Cache names one kind of thing that is worked out from the catalog. Declare it as a
// package variable; each connection keeps its own entries.
type Cache[K comparable, V any] struct {
	_ byte // gives each variable an address of its own
}

// Get returns the cached value, or else builds and caches it.
func (cache *Cache[K, V]) Get(c *Catalog, key K, build func() (V, error)) (V, error) {
	if value, ok := cache.Lookup(c, key); ok {
		return value, nil
	}
	value, err := build()
	if err == nil {
		cache.Put(c, key, value)
	}
	return value, err
}

// Lookup returns the cached value, if there is one.
func (cache *Cache[K, V]) Lookup(c *Catalog, key K) (V, bool) {
	entries, _ := c.caches[cache].(map[K]V)
	value, ok := entries[key]
	if ok {
		c.hits++
	}
	return value, ok
}

// Put caches a value.
func (cache *Cache[K, V]) Put(c *Catalog, key K, value V) {
	entries, _ := c.caches[cache].(map[K]V)
	if entries == nil || len(entries) >= maxCached {
		entries = make(map[K]V)
		c.caches[cache] = entries
	}
	entries[key] = value
}

// Delete removes a cached value.
func (cache *Cache[K, V]) Delete(c *Catalog, key K) {
	entries, _ := c.caches[cache].(map[K]V)
	delete(entries, key)
}
