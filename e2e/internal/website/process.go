package website

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/carpooldb/carpool/e2e/internal/harness"
)

// A Process is an interpreter that has not started yet, with a scratch directory that holds a site's scripts and its log.
type Process struct {
	Cmd *exec.Cmd
	dir string
}

// NewProcess takes the interpreter's path within the directory of scripts/install.
// The caller adds the arguments, and then calls Run or Serve, either of which removes the scratch directory in the end.
func NewProcess(ctx context.Context, interpreter string, scripts fs.FS, db Database) (*Process, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return nil, err
	}
	program, err := exec.LookPath(filepath.Join(cache, "carpool", interpreter))
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "carpool-website-")
	if err != nil {
		return nil, err
	}
	if err := os.CopyFS(dir, scripts); err != nil {
		os.RemoveAll(dir)
		return nil, err
	}
	cmd := harness.Command(ctx, program)
	cmd.Env = append(cmd.Environ(), db.Environment()...)
	return &Process{Cmd: cmd, dir: dir}, nil
}

// Script is the path of the copy of a script.
func (p *Process) Script(name string) string { return filepath.Join(p.dir, name) }

// LogPath is the file to which the application must log its errors.
func (p *Process) LogPath() string { return filepath.Join(p.dir, "log") }

// checkLog returns an error if the application has logged anything.
func (p *Process) checkLog() error {
	log, _ := os.ReadFile(p.LogPath()) // An application may create the file with its first line.
	if len(log) > 0 {
		return fmt.Errorf("the application logged:\n%.5000s", log)
	}
	return nil
}

// Run waits for the process to end, and returns what it printed.
func (p *Process) Run() (string, error) {
	defer os.RemoveAll(p.dir)
	out, err := p.Cmd.CombinedOutput()
	if err := p.checkLog(); err != nil {
		return "", err
	}
	if err != nil {
		return "", fmt.Errorf("%w\n%.5000s", err, out)
	}
	return string(out), nil
}
