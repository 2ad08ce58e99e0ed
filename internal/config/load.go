package config

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
)

// Load reads a configuration file. Its error lists every fault, each with its line.
// If some sources are named, the others may have faults, such as a password that this machine does not have.
func Load(file string, sources ...string) (*Config, error) {
	return load(&document{file: file, sources: sources})
}

// LoadForReader is Load for a command that only reads the sink. It requires the sink block and the pipeline's name
// to be sound, and nothing else. It takes the log block and the time zone if it can, and otherwise Zone is nil.
func LoadForReader(file string) (*Config, error) {
	return load(&document{file: file, needed: []string{"name", "sink"}, wanted: []string{"timezone", "log"}})
}

func load(d *document) (*Config, error) {
	if info, err := os.Stat(d.file); err == nil && info.Size() > maxSize {
		return nil, Errorf("%s is larger than %d MiB; is it the right file?", d.file, maxSize>>20)
	}
	text, err := os.ReadFile(d.file)
	if err != nil {
		return nil, Errorf("%w; name the configuration with --config FILE", err)
	}
	return d.parse(text)
}

// Parse reads a configuration whose faults are to be reported under a file's name.
func Parse(file string, text []byte) (*Config, error) { return (&document{file: file}).parse(text) }

// document remembers the line of each key, so that validation can point to it.
type document struct {
	file   string
	lines  map[string]int
	faults []error
	// needed, unless it is nil, lists the top-level keys whose faults count. Of the others, only the wanted are read.
	needed, wanted []string
	// sources, unless it is empty, lists those whose faults count.
	sources []string
	// expanded counts the bytes that variables have brought in, and compared what maxCompared bounds.
	expanded int
	compared int64
	// skips counts the items under all "skip:" keys.
	skips int
}

func (d *document) parse(text []byte) (*Config, error) {
	var root yaml.Node
	if err := yaml.Unmarshal(text, &root); err != nil {
		return nil, Errorf("%s: %s; YAML is indented with spaces, not tabs, "+
			"and a value that begins with *, @ or ` needs quotes", d.file, strings.TrimPrefix(err.Error(), "yaml: "))
	}
	budget := aliasBudget{values: maxAliased, bytes: maxSize}
	if alias := budget.overspent(&root); alias != nil {
		return nil, Errorf("%s: line %d: aliases repeat more than %d values or %d MiB; "+
			"give shared options once, in the history block or on a pattern", d.file, alias.Line, maxAliased, maxSize>>20)
	}
	d.lines = map[string]int{}
	c := Config{ReadAt: time.Now()}
	if len(root.Content) > 0 {
		d.decode(root.Content[0], reflect.ValueOf(&c).Elem(), "")
	}
	if d.faults == nil {
		c.validate(d)
	}
	if d.faults != nil {
		return nil, Error{errors.Join(d.faults...)}
	}
	return &c, nil
}

// optional reports whether a path lies under a top-level key that the command can do without. An unknown key is not
// optional, since it may be a misspelling of one that is needed.
func (d *document) optional(path string) bool {
	if rest, ok := strings.CutPrefix(path, "sources."); ok && len(d.sources) > 0 {
		name, _, _ := strings.Cut(rest, ".")
		return !slices.Contains(d.sources, name)
	}
	key := path
	if i := strings.IndexAny(path, ".["); i >= 0 {
		key = path[:i]
	}
	if d.needed == nil || slices.Contains(d.needed, key) {
		return false
	}
	known, _ := keysOf(reflect.ValueOf(Config{}))
	return slices.Contains(known, key)
}

// fault records a fault at a path such as tables[0].key, with the line of the nearest key that the file has.
func (d *document) fault(path, format string, args ...any) {
	if d.optional(path) || len(d.faults) > maxFaults {
		return
	}
	if len(d.faults) == maxFaults {
		d.faults = append(d.faults, fmt.Errorf("%s: has more faults than these %d", d.file, maxFaults))
		return
	}
	where := d.file
	for p := path; p != ""; p = p[:max(0, strings.LastIndexAny(p, ".["))] {
		if line, ok := d.lines[p]; ok {
			where = fmt.Sprintf("%s: line %d", d.file, line)
			break
		}
	}
	d.faults = append(d.faults, fmt.Errorf("%s: %s: %s", where, path, fmt.Sprintf(format, args...)))
}

// decode walks the node and its destination together. The library's own strict
// mode quotes values in its errors, and those may be passwords.
func (d *document) decode(n *yaml.Node, v reflect.Value, path string) {
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	if v.Kind() == reflect.Pointer && n.Tag != "!!null" {
		if n.Tag == "!!bool" && v.Type() == reflect.TypeFor[*TLS]() { // true is an empty block, and false none
			if strings.EqualFold(n.Value, "true") {
				v.Set(reflect.ValueOf(&TLS{}))
			}
			return
		}
		v.Set(reflect.New(v.Type().Elem()))
		v = v.Elem()
	}
	switch {
	case n.Tag == "!!null":
	case n.Kind == yaml.ScalarNode && v.Type() == reflect.TypeFor[Table]():
		d.decode(n, v.FieldByName("Name"), path)
	case n.Kind == yaml.MappingNode && v.Kind() == reflect.Struct:
		d.decodeMapping(n, v, path)
	case n.Kind == yaml.MappingNode && v.Kind() == reflect.Map:
		d.decodeNamed(n, v, path)
	case n.Kind == yaml.SequenceNode && len(n.Content) > maxList:
		d.fault(path, "has more than %d items; use patterns, or split the tables over several pipelines", maxList)
	case n.Kind != yaml.MappingNode && v.Kind() == reflect.Slice:
		items := n.Content
		if n.Kind == yaml.ScalarNode {
			items = []*yaml.Node{n}
		}
		v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
		for i, item := range items {
			at := fmt.Sprintf("%s[%d]", path, i)
			d.lines[at] = item.Line
			d.decode(item, v.Index(i), at)
		}
	case n.Kind == yaml.ScalarNode && v.Kind() == reflect.String:
		v.SetString(d.expand(n.Value, path))
	case n.Kind != yaml.ScalarNode || v.Kind() == reflect.Struct || v.Kind() == reflect.Map:
		d.fault(path, "must be %s", expected[v.Kind()])
	default: // a number or a boolean
		if err := yaml.Unmarshal([]byte(d.expand(n.Value, path)), v.Addr().Interface()); err != nil {
			d.fault(path, "must be %s", expected[v.Kind()])
		}
	}
}

var expected = map[reflect.Kind]string{
	reflect.Struct: "a block of keys and values", reflect.Slice: "a list", reflect.String: "a single value",
	reflect.Bool: "true or false", reflect.Int: "a whole number", reflect.Map: "a block of names, each with a block",
}

// keysOf returns the keys of a block, and the field for each.
func keysOf(v reflect.Value) (keys []string, fields []reflect.Value) {
	for field := range v.Type().Fields() {
		if key := field.Tag.Get("yaml"); key != "" && key != "-" {
			keys = append(keys, key)
			fields = append(fields, v.FieldByIndex(field.Index))
		}
	}
	return keys, fields
}

func (d *document) decodeMapping(n *yaml.Node, v reflect.Value, path string) {
	keys, fields := keysOf(v)
	for pair := range slices.Chunk(n.Content, 2) {
		at := strings.TrimPrefix(path+"."+pair[0].Value, ".")
		_, repeated := d.lines[at]
		d.lines[at] = pair[0].Line
		switch i := slices.Index(keys, pair[0].Value); {
		case i < 0:
			d.fault(at, "unknown key; the keys here are %s", strings.Join(keys, ", "))
		case repeated:
			d.fault(at, "is given twice; remove one")
		case path == "" && d.optional(at) && !slices.Contains(d.wanted, at):
			// Left unread, so that no file which it names is opened.
		default:
			d.decode(pair[1], fields[i], at)
		}
	}
}

// decodeNamed reads a block whose keys are names that the user chooses.
func (d *document) decodeNamed(n *yaml.Node, v reflect.Value, path string) {
	v.Set(reflect.MakeMap(v.Type()))
	for pair := range slices.Chunk(n.Content, 2) {
		at := path + "." + pair[0].Value
		if _, repeated := d.lines[at]; repeated {
			d.lines[at] = pair[0].Line
			d.fault(at, "is given twice; remove one")
			continue
		}
		d.lines[at] = pair[0].Line
		item := reflect.New(v.Type().Elem()).Elem()
		d.decode(pair[1], item, at)
		v.SetMapIndex(reflect.ValueOf(pair[0].Value), item)
	}
}

var variable = regexp.MustCompile(`\$\{\w+\}`)

// expand replaces each ${NAME} with that environment variable.
func (d *document) expand(value, path string) string {
	return variable.ReplaceAllStringFunc(value, func(reference string) string {
		name := reference[2 : len(reference)-1]
		value, ok := os.LookupEnv(name)
		if !ok {
			d.fault(path, "the environment variable %s is not set", name)
		}
		d.expanded += len(value)
		if d.expanded > maxSize {
			d.fault(path, "with %s, variables bring in more than %d MiB; use shorter ones", name, maxSize>>20)
			return ""
		}
		return value
	})
}
