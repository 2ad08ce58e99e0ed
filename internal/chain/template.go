package chain

import (
	"embed"
	"encoding/json"
	"io/fs"
	"regexp"
	"strings"
	"text/template"

	"cdcd/internal/chain/quote"
	"cdcd/internal/change"
)

//go:embed sql/*.sql
var sqlFiles embed.FS

var templates = parseTemplates()

// templateFuncs gives the statements the stream's constants by name, and the ways to quote.
var templateFuncs = template.FuncMap{
	"OpUpsert":    func() change.Op { return change.OpUpsert },
	"OpInsert":    func() change.Op { return change.OpInsert },
	"OpDelete":    func() change.Op { return change.OpDelete },
	"OpMatch":     func() change.Op { return change.OpMatch },
	"OpSet":       func() change.Op { return change.OpSet },
	"OpDuplicate": func() change.Op { return change.OpDuplicate },
	"OpSample":    func() change.Op { return change.OpSample },
	"KeyUnknown":  func() int64 { return change.KeyUnknown },
	"KeyPresent":  func() int64 { return change.KeyPresent },
	"KeyAbsent":   func() int64 { return change.KeyAbsent },

	"name":        quote.Name,
	"text":        quote.Text,
	"unqualified": unqualified,
	"json":        asJSON,
}

// parseTemplates leaves out the lines that are comments, which the server need not read in every batch.
func parseTemplates() *template.Template {
	comments := regexp.MustCompile(`(?m)^ *--.*\n`)
	all := template.New("").Funcs(templateFuncs)
	paths, _ := fs.Glob(sqlFiles, "sql/*.sql") // the pattern is valid
	for _, path := range paths {
		source, _ := sqlFiles.ReadFile(path) // it is embedded
		template.Must(all.New(path).Parse(comments.ReplaceAllString(string(source), "")))
	}
	return all
}

// render returns one or more statements. It panics at a wrong name, which no input can cause, and which the
// golden tests find. Values are written out once and never read as templates, so a user's text stays text.
func render(name string, data any) string {
	var out strings.Builder
	if err := templates.ExecuteTemplate(&out, name, data); err != nil {
		panic(err)
	}
	return strings.TrimSuffix(strings.TrimSpace(out.String()), ";")
}

// cache holds the statements that every batch needs, so that each is rendered once. It is not for concurrent use.
type cache map[string]string

func (c cache) render(name string, data any) string {
	if c[name] == "" {
		c[name] = render(name, data)
	}
	return c[name]
}

// List is a list of SQL expressions. It prints with commas between them.
type List []string

func (l List) String() string { return strings.Join(l, ", ") }

// Of qualifies a list of columns with a table's alias.
func (l List) Of(alias string) List {
	return listOf(l, func(column string) string { return alias + "." + column })
}

func listOf[T any](items []T, spell func(T) string) List {
	list := make(List, len(items))
	for i, item := range items {
		list[i] = spell(item)
	}
	return list
}

// positions returns 0 to n-1.
func positions(n int) []int {
	all := make([]int, n)
	for i := range all {
		all[i] = i
	}
	return all
}

func asJSON(value any) (string, error) {
	text, err := json.Marshal(value)
	return string(text), err
}
