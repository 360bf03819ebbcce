// Package wordpress installs a small blog in Debian's WordPress, and serves it with PHP's built-in web server.
package wordpress

import (
	"context"
	"embed"
	"fmt"
	"strings"

	"github.com/carpooldb/carpool/e2e/internal/website"
)

//go:embed *.php
var scripts embed.FS

// Site is the blog. Its visitors are anonymous.
var Site = website.Site{Name: "WordPress", Install: install, Serve: serve}

// php prepares a PHP process whose WordPress uses db.
func php(ctx context.Context, db website.Database) (*website.Process, error) {
	p, err := website.NewProcess(ctx, "wordpress/php", scripts, db)
	if err != nil {
		return nil, fmt.Errorf("run scripts/install wordpress: %w", err)
	}
	p.Cmd.Args = append(p.Cmd.Args, "-d", "display_errors=0", "-d", "log_errors=1", "-d", "error_log="+p.LogPath())
	p.Cmd.Env = append(p.Cmd.Env, "WORDPRESS_CONFIG="+p.Script("config.php"))
	return p, nil
}

func install(ctx context.Context, db website.Database) ([]website.Visit, error) {
	p, err := php(ctx, db)
	if err != nil {
		return nil, err
	}
	p.Cmd.Args = append(p.Cmd.Args, p.Script("install.php"))
	out, err := p.Run()
	if err != nil {
		return nil, fmt.Errorf("install WordPress: %w", err)
	}
	// When WordPress gives up, it prints a page and exits with status 0.
	if !strings.HasPrefix(out, "/\n") {
		return nil, fmt.Errorf("install WordPress: it printed %.5000s", out)
	}
	var visits []website.Visit
	for path := range strings.FieldsSeq(out) {
		visits = append(visits, website.Visit{Path: path})
	}
	return visits, nil
}

func serve(ctx context.Context, db website.Database) (*website.Server, error) {
	p, err := php(ctx, db)
	if err != nil {
		return nil, err
	}
	// PHP's first line names its port, and with -q it prints no others.
	p.Cmd.Args = append(p.Cmd.Args, "-q", "-S", "127.0.0.1:0")
	return p.Serve()
}
