package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/alecthomas/kong"

	"github.com/carpooldb/carpool/internal/config"
)

var errSplitPassword = errors.New("an argument is wrong, and is not shown because it may be part of a password; put a password that has spaces in quotes")

var (
	// login matches up to the end of the password or token of a URL, or of a DSN such as app:secret@tcp(db).
	login  = regexp.MustCompile(`(?s)^([^/:]*:(?://(?:[^:@]*:)?)?).*@`)
	socket = regexp.MustCompile(`^(--[\w-]+=)?unix:`)
	// urlStart matches the URLs that the commands take, with or without a name.
	urlStart = regexp.MustCompile(`^([\w-]+=)?(mysql|rediss?|frames?|https?)://`)
)

func hidePassword(arg string) string {
	if socket.MatchString(arg) {
		return arg
	}
	return login.ReplaceAllString(arg, "${1}password@")
}

// parse reads the arguments, and keeps a password that is given in the wrong place out of its errors. The parser may quote
// any piece of a value, so after a failure the arguments are parsed again with their passwords hidden, and that error is returned.
func parse(args []string) (*kong.Context, error) {
	parser := newParser()
	rejoined := rejoinPasswords(args, flagsOf(parser.Model.Node))
	command, err := parser.Parse(args)
	if err == nil {
		return command, cmp.Or(refuseSplitPasswords(command, rejoined), refuseStrayLogins(command))
	}
	_, err = newParser().Parse(config.Map(rejoined, hidePassword))
	return nil, cmp.Or(err, errSplitPassword)
}

// flagsOf returns the flags of a command and its subcommands, by their spellings.
func flagsOf(command *kong.Node) map[string]*kong.Flag {
	flags := map[string]*kong.Flag{}
	for _, flag := range command.Flags {
		flags["--"+flag.Name] = flag
	}
	for _, child := range command.Children {
		maps.Copy(flags, flagsOf(child))
	}
	return flags
}

// rejoinPasswords undoes what a shell does to an unquoted password with spaces, as far as the next known flag. A URL or DSN
// takes the words up to the last one with an @. A flag tagged `secret` takes all of them, and gets a placeholder for its value.
func rejoinPasswords(args []string, flags map[string]*kong.Flag) (rejoined []string) {
	flagOf := func(arg string) *kong.Flag {
		name, _, _ := strings.Cut(arg, "=")
		return flags[name]
	}
	for len(args) > 0 {
		end := 1
		for end < len(args) && flagOf(args[end]) == nil {
			end++
		}
		if flag := flagOf(args[0]); flag != nil && flag.Tag.Has("secret") {
			rejoined = append(rejoined, "--"+flag.Name+"=password")
		} else {
			end = loginLength(args[:end])
			rejoined = append(rejoined, strings.Join(args[:end], " "))
		}
		args = args[end:]
	}
	return rejoined
}

// loginLength returns how many words the URL or DSN that starts in the first word may span, or 1 if none starts there.
func loginLength(words []string) int {
	if socket.MatchString(words[0]) || !login.MatchString(words[0]+"@") {
		return 1
	}
	length := 1
	for i := 1; i < len(words) && !urlStart.MatchString(words[i]); i++ {
		if strings.Contains(words[i], "@") {
			length = i + 1
		}
	}
	return length
}

// refuseSplitPasswords fails if what may be a piece of a password was read as the name of a file, and there is no such file.
func refuseSplitPasswords(command *kong.Context, rejoined []string) error {
	for _, step := range command.Path {
		if step.Positional == nil {
			continue
		}
		name := step.Positional.Target.String()
		if _, err := os.Stat(name); err != nil && name != "-" && !slices.Contains(rejoined, name) {
			return errSplitPassword
		}
	}
	return nil
}

// refuseStrayLogins fails if a flag or argument holds a password, since a later message could repeat it.
// It skips the values tagged `private`, which may hold a password or text that looks like one.
func refuseStrayLogins(command *kong.Context) error {
	for _, step := range command.Path {
		value := step.Positional
		if step.Flag != nil {
			value = step.Flag.Value
		}
		if value == nil || value.Tag.Has("private") {
			continue
		}
		texts, _ := value.Target.Interface().([]string)
		if text, ok := value.Target.Interface().(string); ok {
			texts = []string{text}
		}
		for _, text := range texts {
			if hidePassword(text) != text {
				return fmt.Errorf("%s takes no URL or password: %s", value.ShortSummary(), hidePassword(text))
			}
		}
	}
	return nil
}
