package pgtest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// Pgpool is a throwaway Pgpool-II.
type Pgpool struct{ *process }

// pgpoolConfig keeps every socket and file in the process's directory. The port of the
// administration protocol only names a socket there.
const pgpoolConfig = `backend_clustering_mode = 'streaming_replication'
load_balance_mode = on
listen_addresses = '127.0.0.1'
port = %[1]d
socket_dir = '%[2]s'
pcp_listen_addresses = ''
pcp_socket_dir = '%[2]s'
wd_ipc_socket_dir = '%[2]s'
pid_file_name = '%[2]s/pgpool.pid'
logdir = '%[2]s'
pool_passwd = ''
sr_check_user = 'postgres'
sr_check_period = 0
failover_on_backend_error = off
`

const pgpoolBackend = `backend_hostname%[1]d = '127.0.0.1'
backend_port%[1]d = %[2]d
backend_weight%[1]d = 1
`

// NewPgpool starts a Pgpool-II that balances reads evenly over a primary and its standbys,
// numbered in the order given. Each setting is a line of pgpool.conf.
func NewPgpool(servers []*Server, settings ...string) (*Pgpool, error) {
	program, err := find("pgpool", "/usr/sbin")
	if err != nil {
		return nil, err
	}
	p, err := newProcess()
	if err != nil {
		return nil, err
	}
	config := fmt.Sprintf(pgpoolConfig, p.port, p.dir)
	for node, server := range servers {
		config += fmt.Sprintf(pgpoolBackend, node, server.port)
	}
	config += strings.Join(settings, "\n") + "\n"

	configFile := filepath.Join(p.dir, "pgpool.conf")
	usersFile := filepath.Join(p.dir, "pcp.conf")
	err = errors.Join(os.WriteFile(configFile, []byte(config), 0o644), os.WriteFile(usersFile, nil, 0o644))
	if err == nil {
		err = p.start("INT", program, "-n", "-f", configFile, "-F", usersFile)
	}
	if err == nil {
		err = awaitPrimary(p.URL())
	}
	if err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return &Pgpool{p}, nil
}

// awaitPrimary waits until a write succeeds. Pgpool-II accepts connections before it has
// found the primary, and sends their writes to the first node.
func awaitPrimary(connString string) error {
	deadline := time.Now().Add(time.Minute)
	for {
		err := execOnce(connString, "CREATE TEMP TABLE ready ()")
		if err == nil || time.Now().After(deadline) {
			return err
		}
		time.Sleep(10 * time.Millisecond)
	}
}
