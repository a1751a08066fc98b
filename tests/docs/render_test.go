package docs

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/foz-stream/foz/internal/config/catalog"
)

const generated = "<!-- Generated from the specs by: " + regenerate + " -->\n"

// file is the page's path in the reference.
func (c component) file() string {
	if c.kind == topLevel {
		return c.Name + ".md"
	}
	return strings.TrimSuffix(c.kind, "s") + "s/" + c.Name + ".md"
}

func renderIndex(components []component) string {
	var b strings.Builder
	b.WriteString("# Reference\n\n" + generated + `
The fields of Foz's own components. For those that come with Benthos, use ` + "`foz list` and `foz create`" + `, or
[an editor](../commands.md#completion-in-an-editor). An *interpolated* field may hold ` + "`${! … }`" + `, which is worked out for each message.

| Name | Kind | Does |
|---|---|---|
`)
	for _, c := range components {
		fmt.Fprintf(&b, "| [`%s`](%s) | %s | %s |\n", c.Name, c.file(), c.kind, cell(c.Summary))
	}
	return b.String()
}

func renderPage(c component, topics []page) string {
	var b strings.Builder
	fmt.Fprintf(&b, "# `%s` %s\n\n%s\n%s\n", c.Name, c.kind, generated, strings.TrimSpace(c.Summary+" "+c.Description))
	var notes []string
	if c.Status != "" && c.Status != "stable" {
		notes = append(notes, "Status: "+c.Status+".")
	}
	for _, alias := range c.aliases {
		notes = append(notes, "Also registered as `"+alias+"`.")
	}
	up := strings.Repeat("../", 1+strings.Count(c.file(), "/"))
	var links []string
	for _, topic := range topics {
		links = append(links, fmt.Sprintf("[%s](%s)", topic.title(), up+path.Base(topic.path)))
	}
	if links != nil {
		notes = append(notes, "See "+strings.Join(links, ", and ")+".")
	}
	if notes != nil {
		b.WriteString("\n" + strings.Join(notes, " ") + "\n")
	}
	var common, advanced []catalog.Field
	for _, f := range c.Config.Children {
		if f.Advanced && !f.Required() {
			advanced = append(advanced, f)
		} else {
			common = append(common, f)
		}
	}
	b.WriteString(renderTable("Fields", common) + renderTable("Advanced fields", advanced))
	return b.String()
}

func renderTable(title string, fields []catalog.Field) string {
	if fields == nil {
		return ""
	}
	table := "\n## " + title + "\n\n| Field | Type | Default | Meaning |\n|---|---|---|---|\n"
	for _, r := range rowsOf("", fields) {
		table += fmt.Sprintf("| `%s` | %s | %s | %s |\n", r.path, r.typeName(), cell(r.defaultText()), cell(r.meaning()))
	}
	return table
}

type row struct {
	catalog.Field
	path string
}

func rowsOf(prefix string, fields []catalog.Field) (rows []row) {
	for _, f := range fields {
		r := row{Field: f, path: prefix + f.Name}
		r.Description = cmp.Or(benthosFields[r.path], f.Description)
		parent := r.path + "."
		if f.Kind == "array" {
			parent = r.path + "[]."
		}
		rows = append(append(rows, r), rowsOf(parent, f.Children)...)
	}
	return rows
}

func (r row) typeName() string {
	name := map[string]string{"array": "list of ", "2darray": "list of lists of ", "map": "map of "}[r.Kind] + r.Type
	if r.Interpolated {
		name += ", interpolated"
	}
	if r.Secret {
		name += ", secret"
	}
	return name
}

func (r row) defaultText() string {
	if r.Required() {
		return "**required**"
	}
	if slices.Contains([]string{"", `""`, "[]", "{}"}, string(r.Default)) {
		return ""
	}
	return code(r.Default)
}

func (r row) meaning() string {
	text := r.Description
	var bare []string
	for _, choice := range r.Choices() {
		if choice[1] == "" {
			bare = append(bare, "`"+choice[0]+"`")
		} else {
			text += "<br>`" + choice[0] + "`: " + choice[1]
		}
	}
	if bare != nil {
		text += " One of " + strings.Join(bare, ", ") + "."
	}
	if len(r.Examples) > 0 && r.Children == nil && benthosFields[r.path] == "" {
		text += " Example: " + code(r.Examples[0])
	}
	return text
}

func code(value json.RawMessage) string {
	var text string
	if json.Unmarshal(value, &text) != nil {
		text = strings.NewReplacer(`":`, `": `, `,"`, `, "`).Replace(string(value))
	}
	return "`" + text + "`"
}

func cell(text string) string {
	return strings.ReplaceAll(strings.Join(strings.Fields(text), " "), "|", `\|`)
}

// benthosFields describes the insides of Benthos's blocks, whose own text is AsciiDoc.
var benthosFields = map[string]string{
	"batching.check":               "A Bloblang query. A message for which it is true closes the batch.",
	"batching.processors":          "Processors for each batch as it closes.",
	"metadata.include_prefixes":    "Takes the names that start with one of these.",
	"metadata.include_patterns":    "Takes the names that match one of these regular expressions.",
	"tls.enabled":                  "Turns TLS on, where no URL decides that.",
	"tls.skip_cert_verify":         "Trusts any certificate.",
	"tls.enable_renegotiation":     "Lets the server renegotiate.",
	"tls.root_cas":                 "The authorities to trust, as PEM text.",
	"tls.root_cas_file":            "A file that holds them.",
	"tls.client_certs":             "Certificates to present, each as text or as files.",
	"tls.client_certs[].cert":      "The certificate, as PEM text.",
	"tls.client_certs[].key":       "Its key, as PEM text.",
	"tls.client_certs[].cert_file": "A file that holds the certificate.",
	"tls.client_certs[].key_file":  "A file that holds its key.",
	"tls.client_certs[].password":  "The passphrase of an encrypted key.",
}
