package elastic

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
)

// outcome is the server's result for one item.
type outcome struct {
	Status int          `json:"status"`
	Result string       `json:"result"`
	Error  *serverError `json:"error"`
	// FailureStore is "used" when a data stream has refused the document, though the status is 201.
	FailureStore string `json:"failure_store"`
}

type serverError struct {
	Type     string       `json:"type"`
	Reason   string       `json:"reason"`
	CausedBy *serverError `json:"caused_by"`
	Header   struct {
		// Elasticsearch names the ingest processor that failed. OpenSearch doesn't.
		Processor any `json:"processor_type"`
	} `json:"header"`
}

func (o outcome) is(kind string) bool { return o.Error != nil && o.Error.Type == kind }

// isParseError reports whether an ingest pipeline could not read a document.
func (o outcome) isParseError() bool {
	return o.is("parse_exception") && strings.HasPrefix(o.Error.Reason, "Failed to parse content")
}

func (o outcome) diverted() bool { return o.FailureStore == "used" }

// refusesID reports whether the index is a time series, which generates its own ids.
func (o outcome) refusesID() bool {
	for p := o.Error; p != nil; p = p.CausedBy {
		if strings.Contains(p.Reason, "_id must be unset") {
			return true
		}
	}
	return false
}

// applied reports whether the index is in the state that the item asks for.
func (o outcome) applied(deletion bool) bool {
	if deletion && o.Status == http.StatusNotFound {
		// A delete creates no index, so waiting for one would block the write that creates it.
		return o.Error == nil || o.is("index_not_found_exception")
	}
	return o.Error == nil && o.Status/100 == 2 && !o.diverted()
}

// documentErrors matches the illegal_argument_exceptions that a document causes, in a mapping or an ingest pipeline. A
// missing pipeline, an alias with no write index and a broken template have the same type and status.
var documentErrors = regexp.MustCompile(`(?i)^(` + strings.Join([]string{
	`document contains at least one immense term`, `docvaluesfield `, `startoffset must be`, `inconsistency of field data`,
	`mapper \[`, `can't merge a non `, `cannot change (field|object mapping)`, `limit of (total fields|mapping depth|nested fields)`,
	`failed to parse (date )?field`, `field \[`, `unable to (convert|parse|find match)`, `provided grok expressions`,
	`cannot (set|add|resolve) `, `\[.*\] is not (a boolean|an integer|a valid IPv4)`,
	`unmatched quote`, `illegal character`, `could not url-decode`, `urldecoder`, `\S*JsonParseException`, `\S*JsonEOFException`,
}, "|") + `)`)

// isBadDocument recognizes failures by name, as a closed index and a full cluster are 400s too. An
// unknown failure is retried, which loses nothing.
func (o outcome) isBadDocument() bool {
	if o.diverted() {
		return true
	}
	if o.is("fail_processor_exception") || o.is("find_match") || o.is("class_cast_exception") { // an ingest processor's 500s
		return true
	}
	if o.Error == nil || o.Status != http.StatusBadRequest {
		return o.Status == http.StatusRequestEntityTooLarge
	}
	switch o.Error.Type {
	case "mapper_parsing_exception":
		return !strings.HasPrefix(o.Error.Reason, "Failed to parse mapping") // an index template's mapping
	case "document_parsing_exception", "strict_dynamic_mapping_exception", "timestamp_error",
		"script_exception", "json_parse_exception", "x_content_parse_exception":
		return true
	case "parse_exception":
		return o.isParseError() || strings.Contains(o.Error.Reason, "[Ingest Field]")
	case "illegal_argument_exception":
		return documentErrors.MatchString(o.Error.Reason) || o.Error.Header.Processor != nil && !strings.Contains(o.Error.Reason, "non-existent pipeline")
	}
	return false
}

func (o outcome) String() string {
	switch {
	case o.diverted():
		return "the data stream refused the document, and put it in its failure store: search NAME::failures for the cause. If that is the _id, set default_ids: false"
	case o.Error == nil:
		return fmt.Sprintf("status %d", o.Status)
	case o.refusesID():
		return fmt.Sprintf("%d %s (leave id out)", o.Status, o.Error)
	}
	return fmt.Sprintf("%d %s", o.Status, o.Error)
}

// String leaves out the server's preview of the value, which can be most of the document.
func (p *serverError) String() string {
	reason, _, previewed := strings.Cut(p.Reason, ". Preview of field's value")
	reason, _, _ = strings.Cut(reason, "\n")
	text := fmt.Sprintf("%s: %.300s", p.Type, reason)
	switch {
	case p.CausedBy != nil && previewed: // its reason quotes the value again
		text += " (" + p.CausedBy.Type + ")"
	case p.CausedBy != nil && len(reason) < 100: // such as "failed to parse"
		text += ": " + p.CausedBy.String()
	case strings.Contains(reason, "op_type of create"):
		text += " (set action: create)"
	}
	return text
}
