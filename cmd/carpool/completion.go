package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/alecthomas/kong"
)

// The scripts ask the program itself, so they never go out of date. Where it has no answer they offer files.
var completionScripts = map[string]string{
	"bash": `_carpool() {
	COMPREPLY=($(compgen -W "$("$1" completion bash --after "${COMP_WORDS[*]:0:COMP_CWORD}" 2>/dev/null)" -- "$2"))
	if [[ -z $2 && ${COMPREPLY[0]} == -* ]]; then COMPREPLY=(); fi
}
complete -o default -F _carpool carpool
`,
	"zsh": `#compdef carpool
_carpool() {
	compadd -- ${(f)"$(${words[1]} completion zsh --after "${words[1,CURRENT-1]}" 2>/dev/null)"} || _files
}
if [[ ${funcstack[1]} == _carpool ]]; then _carpool; else compdef _carpool carpool; fi
`,
	"fish": `complete -c carpool -a '(carpool completion fish --after (string join " " -- (commandline -opc)) 2>/dev/null)'
`,
}

type completionCommand struct {
	Shell string `arg:"" enum:"bash,zsh,fish" help:"bash, zsh or fish."`
	After string `hidden:"" help:"List what may follow these words."`
}

func (*completionCommand) Help() string {
	return examples("source <(carpool completion bash)", "source <(carpool completion zsh)", "carpool completion fish | source")
}

func (c *completionCommand) Run(context *kong.Context) error {
	if c.After == "" {
		fmt.Print(completionScripts[c.Shell])
		return nil
	}
	for _, word := range candidates(context.Model.Node, strings.Fields(c.After)) {
		fmt.Println(word)
	}
	return nil
}

// candidates returns the commands, flags and values that may follow words.
func candidates(node *kong.Node, words []string) (next []string) {
	last := ""
	for _, last = range words {
		if i := slices.IndexFunc(node.Children, func(child *kong.Node) bool { return child.Name == last }); i >= 0 {
			node = node.Children[i]
		}
	}
	choices := func(value *kong.Value) []string {
		return strings.FieldsFunc(value.Enum, func(r rune) bool { return r == ',' })
	}
	for _, child := range node.Children {
		next = append(next, child.Name)
	}
	for _, argument := range node.Positional {
		next = append(next, choices(argument)...)
	}
	for _, flag := range slices.Concat(node.AllFlags(true)...) {
		if last == "--"+flag.Name && !flag.IsBool() {
			return choices(flag.Value)
		}
		next = append(next, "--"+flag.Name)
	}
	return next
}
