// Command withdb runs a command with DATABASE_URL pointing at a scratch schema.
package main

import (
	"context"
	"log"
	"os"
	"os/exec"
	"os/signal"

	"github.com/gopgtemp/go-pgtemp/internal/testing/pgtest"
)

func main() {
	if len(os.Args) < 2 {
		log.Fatal("usage: withdb COMMAND [ARGUMENT...]")
	}
	if err := pgtest.Run(run); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	cmd := exec.CommandContext(ctx, os.Args[1], os.Args[2:]...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd.Run()
}
