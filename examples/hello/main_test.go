package main

import (
	"testing"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
)

func TestMain(m *testing.M) { pgtest.Main(m) }

func Example() {
	main()
	// Output: [{fig 7} {plum 0}] <nil>
}
