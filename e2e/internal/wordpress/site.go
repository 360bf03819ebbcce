// Package wordpress runs Debian's WordPress for tests and benchmarks. It installs a small blog,
// serves it on loopback, records what each page sends to the database, and replays that without PHP.
//
// WordPress hides a failed statement from the visitor and only logs it. So whatever PHP logs is an error here.
package wordpress

import (
	"bufio"
	"context"
	"embed"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/carpooldb/carpool/e2e/internal/harness"
)

//go:embed *.php
var scripts embed.FS

// A Database is where a site keeps its tables.
type Database struct {
	Addr, Name, User, Password string
}

// php prepares a PHP process whose WordPress uses db. The caller removes dir, which holds the scripts and PHP's log.
func php(ctx context.Context, db Database) (cmd *exec.Cmd, dir string, err error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return nil, "", err
	}
	program, err := exec.LookPath(filepath.Join(cache, "carpool", "wordpress", "php"))
	if err != nil {
		return nil, "", fmt.Errorf("run scripts/install wordpress: %w", err)
	}
	dir, err = os.MkdirTemp("", "carpool-wordpress-")
	if err != nil {
		return nil, "", err
	}
	if err := os.CopyFS(dir, scripts); err != nil {
		os.RemoveAll(dir)
		return nil, "", err
	}
	cmd = harness.Command(ctx, program, "-d", "display_errors=0", "-d", "log_errors=1", "-d", "error_log="+filepath.Join(dir, "log"))
	cmd.Env = append(cmd.Environ(), "WORDPRESS_CONFIG="+filepath.Join(dir, "config.php"),
		"DB_HOST="+db.Addr, "DB_NAME="+db.Name, "DB_USER="+db.User, "DB_PASSWORD="+db.Password)
	return cmd, dir, nil
}

// checkLog returns an error if the PHP process of dir has logged anything.
func checkLog(dir string) error {
	log, _ := os.ReadFile(filepath.Join(dir, "log")) // PHP creates the file with its first line.
	if len(log) > 0 {
		return fmt.Errorf("PHP logged:\n%.2000s", log)
	}
	return nil
}

// Install makes a blog in an empty database. It returns a mix of paths that its visitors ask for.
func Install(ctx context.Context, db Database) ([]string, error) {
	cmd, dir, err := php(ctx, db)
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	cmd.Args = append(cmd.Args, filepath.Join(dir, "install.php"))
	out, err := cmd.CombinedOutput()
	if err := checkLog(dir); err != nil {
		return nil, fmt.Errorf("install WordPress: %w", err)
	}
	if err != nil {
		return nil, fmt.Errorf("install WordPress: %w\n%.2000s", err, out)
	}
	// When WordPress gives up, it prints a page and exits with status 0.
	if !strings.HasPrefix(string(out), "/\n") {
		return nil, fmt.Errorf("install WordPress: it printed %.5000s", out)
	}
	return strings.Fields(string(out)), nil
}

// A Server is PHP's built-in web server, which renders one page at a time.
type Server struct {
	url string
	cmd *exec.Cmd
	dir string
}

var serverURL = regexp.MustCompile(`http://127\.0\.0\.1:\d+`)

// Serve returns a Server that listens.
func Serve(ctx context.Context, db Database) (*Server, error) {
	cmd, dir, err := php(ctx, db)
	if err != nil {
		return nil, err
	}
	cmd.Args = append(cmd.Args, "-q", "-S", "127.0.0.1:0")
	stderr, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		os.RemoveAll(dir)
		return nil, err
	}
	// PHP's first line names its port, and with -q it prints no others.
	line, _ := bufio.NewReader(stderr).ReadString('\n')
	s := &Server{url: serverURL.FindString(line), cmd: cmd, dir: dir}
	if s.url == "" {
		s.Stop()
		return nil, fmt.Errorf("PHP did not listen, and printed %q", line)
	}
	return s, nil
}

func (s *Server) Stop() {
	_ = s.cmd.Process.Kill() // This fails only if PHP has exited already.
	_ = s.cmd.Wait()
	os.RemoveAll(s.dir)
}

func (s *Server) Get(ctx context.Context, path string) (string, error) {
	return s.request(ctx, http.MethodGet, path, nil, http.StatusOK)
}

// Post submits a form that WordPress answers with a redirection.
func (s *Server) Post(ctx context.Context, path string, form url.Values) error {
	_, err := s.request(ctx, http.MethodPost, path, form, http.StatusFound)
	return err
}

func (s *Server) request(ctx context.Context, method, path string, form url.Values, wantStatus int) (string, error) {
	request, err := http.NewRequestWithContext(ctx, method, s.url+path, strings.NewReader(form.Encode()))
	if err != nil {
		return "", err
	}
	request.Host = "localhost" // WordPress redirects any host but that of WP_HOME.
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	// Unlike a Client, a Transport follows no redirection.
	response, err := http.DefaultTransport.RoundTrip(request)
	if err != nil {
		return "", fmt.Errorf("%s %s: %w", method, path, err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil {
		err = checkLog(s.dir)
	}
	if err != nil {
		return "", fmt.Errorf("%s %s: %w", method, path, err)
	}
	if response.StatusCode != wantStatus {
		return "", fmt.Errorf("%s %s: %s\n%.5000s", method, path, response.Status, body)
	}
	return string(body), nil
}
