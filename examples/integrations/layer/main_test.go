package main

import (
	"testing"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func Example() {
	main()
	// Output:
	// begin: ok
	// names: ok
	// [fig plum]
	// rollback: ok
	// names: failed
	// basket lost its rows: true
}
