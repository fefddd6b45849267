package pgtest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// supervise runs its arguments until standard input closes, which also happens when
// the test process is killed. It then stops them and, unless told to keep it,
// removes the directory it runs in.
const supervise = `
trap '' INT
"$@" </dev/null >>log 2>&1 &
read -r order
kill -"$STOP_SIGNAL" $! 2>/dev/null
wait
[ "$order" = keep ] || rm -rf "$PWD"`

// process is a server program with a directory and a loopback port of its own.
type process struct {
	dir   string
	port  int
	held  net.Listener        // keeps the port from other tests until the program needs it
	owner *syscall.Credential // nil unless we are root, which the servers refuse to be
	cmd   *exec.Cmd
	stdin io.WriteCloser
}

func newProcess() (*process, error) {
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &process{port: listener.Addr().(*net.TCPAddr).Port, held: listener}
	p.dir, err = os.MkdirTemp("", "pgtemp-")
	if err != nil || os.Geteuid() != 0 {
		return p, err
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return nil, err
	}
	uid, _ := strconv.Atoi(nobody.Uid)
	gid, _ := strconv.Atoi(nobody.Gid)
	p.owner = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	return p, os.Chown(p.dir, uid, gid)
}

// URL returns the address of the postgres database, as a superuser.
func (p *process) URL() string {
	return "postgres://postgres@" + p.Addr() + "/postgres?sslmode=disable"
}

// Addr returns the host and port.
func (p *process) Addr() string { return "127.0.0.1:" + strconv.Itoa(p.port) }

func (p *process) command(name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(context.Background(), name, args...)
	cmd.Dir = p.dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "LOCPATH=" + p.dir}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: p.owner, Setpgid: true}
	return cmd
}

func (p *process) run(name string, args ...string) error {
	if out, err := p.command(name, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", name, err, out)
	}
	return nil
}

// launch runs the program under the supervisor.
func (p *process) launch(stopSignal string, args ...string) (err error) {
	p.cmd = p.command("sh", append([]string{"-c", supervise, "sh"}, args...)...)
	p.cmd.Env = append(p.cmd.Env, "STOP_SIGNAL="+stopSignal)
	p.stdin, err = p.cmd.StdinPipe()
	if err != nil {
		return err
	}
	_ = p.held.Close() // closed already, if this is a second start
	return p.cmd.Start()
}

// start runs the program and waits until it accepts connections.
func (p *process) start(stopSignal string, args ...string) error {
	if err := p.launch(stopSignal, args...); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	for {
		conn, err := pgconn.Connect(ctx, p.URL())
		if err == nil {
			return conn.Close(ctx)
		}
		if ctx.Err() != nil {
			log, _ := os.ReadFile(filepath.Join(p.dir, "log"))
			return fmt.Errorf("%s did not start: %w\n%s", args[0], err, log)
		}
		time.Sleep(10 * time.Millisecond)
	}
}

func (p *process) stop(order string) error {
	if p.cmd == nil {
		_ = p.held.Close()
		return os.RemoveAll(p.dir)
	}
	_, err := io.WriteString(p.stdin, order+"\n")
	err = errors.Join(err, p.cmd.Wait())
	p.cmd = nil
	return err
}

// Close stops the program and removes its files.
func (p *process) Close() error { return p.stop("remove") }

// find returns the newest match of the first pattern that has one.
func find(program string, dirPatterns ...string) (string, error) {
	for _, pattern := range slices.Concat(dirPatterns, filepath.SplitList(os.Getenv("PATH"))) {
		matches, _ := filepath.Glob(filepath.Join(pattern, program))
		if len(matches) > 0 {
			return filepath.EvalSymlinks(slices.MaxFunc(matches, func(a, b string) int {
				return strings.Compare(fmt.Sprintf("%200s", a), fmt.Sprintf("%200s", b))
			}))
		}
	}
	return "", fmt.Errorf("%s is not installed; `make deps` installs it", program)
}
