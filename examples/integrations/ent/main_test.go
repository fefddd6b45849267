package main

import (
	"database/sql"
	"testing"

	"github.com/gopgtemp/go-pgtemp/internal/testing/conformance"
	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func Example() {
	main()
	// Output: [Product(id=1, name=fig) Product(id=3, name=prune)]
}

func TestConformance(t *testing.T) {
	conformance.Run(t, func(_ *testing.T, db *sql.DB) conformance.Transact { return conformance.Transacting(open(db).Tx) })
}
