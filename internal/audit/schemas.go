package audit

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/carpooldb/carpool/internal/config"
	"github.com/carpooldb/carpool/internal/mysql/plan/shard"
)

const quotedName = "`((?:[^`]|``)+)`"

var (
	namedLine      = regexp.MustCompile("^(CONSTRAINT|KEY) " + quotedName)
	reference      = regexp.MustCompile(" REFERENCES (?:" + quotedName + `\.)?` + quotedName)
	nextID         = regexp.MustCompile(` AUTO_INCREMENT=\d+`)
	tableCollation = regexp.MustCompile(`(?m)^\) .*? COLLATE=(\w+)`)
	impliedCharset = regexp.MustCompile(` CHARACTER SET \w+( COLLATE )`)
)

// checkSchemas compares each part with the model. Parts that differ in the same way share one finding.
func (a *tableAudit) checkSchemas(parts []*part) {
	if len(parts) == 0 {
		return
	}
	model := parts[max(slices.IndexFunc(parts, func(p *part) bool { return p.isModel }), 0)]
	want := a.normalise(model)
	var differences []string
	sharing := map[string][]string{}
	for _, p := range parts {
		got := a.normalise(p)
		if slices.Equal(got, want) {
			continue
		}
		d := difference(got, want)
		if sharing[d] == nil {
			differences = append(differences, d)
		}
		sharing[d] = append(sharing[d], p.String())
	}
	for _, d := range differences {
		a.add("the schema of %s differs from that of %v: %s", listSome(sharing[d], len(sharing[d])), model, d)
	}
}

func difference(got, want []string) string {
	var clauses []string
	note := func(verb string, lines, others []string) {
		only := slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return slices.Contains(others, line) })
		if len(only) > 0 {
			clauses = append(clauses, verb+listSome(only, len(only)))
		}
	}
	note("it has ", got, want)
	note("it lacks ", want, got)
	if clauses == nil {
		return "its columns are in another order"
	}
	return strings.Join(clauses, "; ")
}

// normalise returns the lines of a part's definition, without what may differ between shards.
func (a *tableAudit) normalise(p *part) []string {
	// MySQL repeats a column's character set and collation if they were spelled
	// out, as they are in a table made from another's SHOW CREATE TABLE.
	text := impliedCharset.ReplaceAllString(p.definition, "$1")
	if match := tableCollation.FindStringSubmatch(text); match != nil {
		text = regexp.MustCompile(" COLLATE "+match[1]+`\b`).ReplaceAllString(text, "")
	}
	var columns, others []string
	for _, line := range strings.Split(text, "\n")[1:] { // the first has the table's name
		line = strings.TrimSuffix(strings.TrimSpace(line), ",")
		switch {
		case strings.HasPrefix(line, "`"):
			columns = append(columns, line)
		case strings.HasPrefix(line, ")"):
			others = append(others, nextID.ReplaceAllString(strings.TrimPrefix(line, ") "), ""))
		default:
			others = append(others, a.logicalReference(p, a.logicalName(p, line)))
		}
	}
	slices.Sort(others) // servers list constraints by name, and a suffix can change that order
	return append(columns, others...)
}

// logicalName takes the shard out of the name of a constraint, or of the index that a foreign key made.
func (a *tableAudit) logicalName(p *part, line string) string {
	match := namedLine.FindStringSubmatch(line)
	if match == nil {
		return line
	}
	name := match[2]
	if !p.isModel && strings.Contains(p.definition, "CONSTRAINT `"+name+"`") {
		name = strings.TrimSuffix(name, p.suffix())
	}
	// A server names a constraint after its table, and a shard made from the model may inherit that name.
	for _, table := range []string{p.name, shard.ModelPrefix + a.rule.Name} {
		if rest, ok := strings.CutPrefix(name, table); ok && (strings.HasPrefix(rest, "_ibfk_") || strings.HasPrefix(rest, "_chk_")) {
			name = a.rule.Name + rest
		}
	}
	return match[1] + " `" + name + "`" + line[len(match[0]):]
}

// logicalReference replaces the parent in a foreign key by its logical name, if it is the shard with p's number.
func (a *tableAudit) logicalReference(p *part, line string) string {
	match := reference.FindStringSubmatch(line)
	if match == nil {
		return line
	}
	database := cmp.Or(match[1], p.database)
	parent := match[2]
	for _, rule := range a.cfg.Tables {
		if rule.By == config.ByCopy || p.node.fold(rule.Database) != database {
			continue
		}
		if number, ok := numberOf(rule, p.node, parent); ok && (number == p.number || p.number == shard.ModelNumber) {
			return strings.Replace(line, match[0], strings.TrimSuffix(match[0], parent+"`")+rule.Name+"`", 1)
		}
	}
	return line
}
