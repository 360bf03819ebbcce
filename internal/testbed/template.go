package testbed

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

const createAdmin = "CREATE USER '" + AdminUser + "'@'%' IDENTIFIED BY '" + AdminPassword + "';\n" +
	"GRANT ALL PRIVILEGES ON *.* TO '" + AdminUser + "'@'%' WITH GRANT OPTION;\n"

// fillDataDir gives dir an initialised data directory. Initialising takes
// seconds, so the result is kept in the user's cache and copied from then on.
func fillDataDir(ctx context.Context, in installation, dir *workDir, args []string) error {
	flags := append(storageFlags(in.flavor), formatFlags(args)...)
	home, err := templateHome(in, flags)
	if err != nil {
		return initialise(ctx, in, dir, flags) // slower, but a read-only home is no reason to fail
	}
	lock, err := awaitLock(ctx, home)
	if err != nil {
		return err
	}
	defer lock.Close()

	template := filepath.Join(home, "data")
	if _, err := os.Stat(template); !errors.Is(err, fs.ErrNotExist) {
		return os.CopyFS(dir.join("data"), os.DirFS(template))
	}
	// Not initialised in place, since AppArmor keeps a packaged server out of home directories.
	if err := initialise(ctx, in, dir, flags); err != nil {
		return err
	}
	partial := filepath.Join(home, "partial")
	if err := os.RemoveAll(partial); err != nil {
		return err
	}
	if err := os.CopyFS(partial, os.DirFS(dir.join("data"))); err != nil {
		return err
	}
	return os.Rename(partial, template)
}

// templateHome makes a directory named after everything that shapes the template.
func templateHome(in installation, flags []string) (string, error) {
	cache, err := cacheDir()
	if err != nil {
		return "", err
	}
	recipe := sha256.Sum256(fmt.Append(nil, in.version, flags, createAdmin))
	home := filepath.Join(cache, "templates", fmt.Sprintf("%s-%x", in.flavor, recipe[:6]))
	return home, os.MkdirAll(home, 0o700)
}

// awaitLock polls because a blocking flock cannot be cancelled.
func awaitLock(ctx context.Context, dir string) (*os.File, error) {
	for {
		lock, err := tryLock(dir)
		if !errors.Is(err, syscall.EWOULDBLOCK) {
			return lock, err
		}
		select {
		case <-time.After(pollInterval):
		case <-ctx.Done():
			return nil, fmt.Errorf("wait for %s: %w", dir, context.Cause(ctx))
		}
	}
}

func initialise(ctx context.Context, in installation, dir *workDir, flags []string) error {
	flags = append(locationFlags(dir), flags...)
	if in.flavor == MariaDB {
		return initialiseMariaDB(ctx, in, dir, flags)
	}
	script := dir.join("init.sql")
	if err := os.WriteFile(script, []byte(createAdmin), 0o600); err != nil {
		return err
	}
	if err := run(ctx, dir, exec.Command(in.server, append(flags, "--initialize-insecure", "--init-file="+script)...)); err != nil {
		return err
	}
	// Copies that shared a server UUID could not replicate from each other.
	return os.Remove(dir.join("data/auto.cnf"))
}

func initialiseMariaDB(ctx context.Context, in installation, dir *workDir, flags []string) error {
	installers := machineSearchPath().near(in.server).programs("mariadb-install-db")
	if len(installers) == 0 {
		return fmt.Errorf("%s has no mariadb-install-db to go with it", in.server)
	}
	if err := run(ctx, dir, exec.Command(installers[0], append(flags, "--skip-test-db", "--skip-name-resolve")...)); err != nil {
		return err
	}
	bootstrap := exec.Command(in.server, append(flags, "--bootstrap")...)
	// Bootstrap mode starts without the grant tables, and the flush loads them.
	bootstrap.Stdin = strings.NewReader("FLUSH PRIVILEGES;\n" + createAdmin)
	return run(ctx, dir, bootstrap)
}

func run(ctx context.Context, dir *workDir, cmd *exec.Cmd) error {
	p, err := startProcess(dir, cmd)
	if err != nil {
		return err
	}
	select {
	case <-p.exited:
		if p.err != nil {
			return p.failure()
		}
		return nil
	case <-ctx.Done():
		p.kill()
		return context.Cause(ctx)
	}
}
