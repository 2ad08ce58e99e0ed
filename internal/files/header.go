package files

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// readHeader takes for the header the line, and the separator, that give the most known column names.
func (f *File) readHeader() error {
	head, err := f.in.Peek(sampleSize)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	lines := bytes.SplitAfterN(head, []byte{'\n'}, maxTitle+2)
	if len(lines) == 1 && bytes.ContainsRune(bytes.TrimSpace(head), '\r') {
		return errors.New("its lines end with CR alone; save it with LF or CRLF")
	}
	var names []string
	best, header := 0, 0
	for n, line := range lines[:min(len(lines), maxTitle+1)] {
		for _, separator := range []byte{',', '\t', ';', '|', hiveSeparator} {
			headings := splitHeader(line, separator)
			known := 0
			for _, heading := range headings {
				if find(f.columns, heading) >= 0 {
					known++
				}
			}
			if known > best {
				best = known
				header = n + 1
				names = headings
				f.separator = separator
			}
		}
	}
	if best == 0 {
		return fmt.Errorf("no header in its first %d lines; begin it with a line of column names, such as %s",
			maxTitle, f.columns[0].Source)
	}
	if f.Given, f.at, err = Match(f.columns, names, f.Skip, f.Excluded); err != nil {
		return fmt.Errorf("line %d: %w", header, err)
	}
	f.width = len(names)
	f.sniff(head[len(slices.Concat(lines[:header]...)):], lines[header-1])
	for f.line < header {
		if err := f.readLine(); err != nil {
			return err
		}
		f.buffer = f.buffer[:0]
	}
	return nil
}

// splitHeader returns the values of a line, or nil if it leaves a quote open.
func splitHeader(line []byte, separator byte) (headings []string) {
	s := scanner{separator: separator, quotes: true, buffer: line}
	if open := s.split(); open {
		return nil
	}
	for _, v := range s.fields {
		headings = append(headings, string(v.text))
	}
	return headings
}

// spellings returns the column names that a heading may mean. Hive writes table.column, and people write words.
func spellings(heading string) []string {
	name := strings.ToLower(strings.Trim(heading, " \t`\u00a0"))
	return []string{name, name[strings.LastIndexByte(name, '.')+1:], strings.NewReplacer(" ", "_", "-", "_").Replace(name)}
}

func find(columns []Column, name string) int {
	for _, spelling := range spellings(name) {
		if i := slices.IndexFunc(columns, func(c Column) bool { return slices.Contains(c.Names, spelling) }); i >= 0 {
			return i
		}
	}
	return -1
}

// Match finds the columns that some names mean, and where each is among the names.
func Match(columns []Column, names, skip []string, excluded func(string) bool) (given, at []int, err error) {
	skipped := []Column{{}}
	for _, name := range skip {
		skipped[0].Names = append(skipped[0].Names, strings.ToLower(name))
	}
	for n, name := range names {
		isExcluded := excluded != nil && slices.ContainsFunc(spellings(name), excluded)
		if isExcluded || find(skipped, name) >= 0 || strings.TrimSpace(name) == "" {
			continue
		}
		switch i := find(columns, name); {
		case i < 0:
			return nil, nil, fmt.Errorf("the table has no column %q; correct the name, or pass --skip-column %[1]q", name)
		case slices.Contains(given, i):
			return nil, nil, fmt.Errorf("column %s is there twice; remove one", name)
		default:
			given = append(given, i)
			at = append(at, n)
		}
	}
	for i, c := range columns {
		if c.Key && !slices.Contains(given, i) {
			return nil, nil, errors.New(strings.TrimSuffix("the key column "+c.Source+" is missing; "+c.Hint, "; "))
		}
	}
	return given, at, nil
}
