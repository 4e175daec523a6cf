//! The table of fields. A field of `Entry`, or of a part listed here, does not compile until it has a row.

/// Where in a line a field lies, which decides whether it outlives erasure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Head,
    Content,
    /// The head if the value is machine-made or the application chose it, and otherwise the content.
    Either,
}

/// When a field is written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Written {
    /// It is part of the layout, and not taken from the entry.
    ByLayout,
    Always,
    IfPresent,
    /// If it is present, and as null on any decision.
    OnDecisions,
    /// If it is present, and as null on a `tool_call`.
    OnCalls,
}

/// Hands the table to the macro `$apply`. The rows are in the order in which fields are written.
///
/// A row is `field: Part, Written, treatment, [column];`. A treatment is one of the functions in `slots.rs`, or the
/// rows of the field's own members. A column is its position in an export, its name and its type.
macro_rules! with_fields {
    ($apply:ident) => {
        $apply! {
            v:                 Head,    ByLayout,    kept,      [];
            stream:            Head,    ByLayout,    kept,      [35 stream Name];
            seq:               Head,    ByLayout,    kept,      [36 seq Integer];
            prev:              Head,    ByLayout,    kept,      [];
            timestamp:         Head,    Always,      kept,      [1 timestamp Time];
            kind:              Head,    Always,      kept,      [2 kind Name];
            decision:          Head,    OnDecisions, kept,      [3 decision Name];
            tool:              Either,  OnDecisions, name,      [4 tool Name];
            invocation_id:     Either,  OnDecisions, label,     [26 invocation_id Text];
            step:              Head,    OnDecisions, kept,      [27 step Integer];
            policy:            Head,    OnDecisions, {
                Policy;
                source:           kept,      [10 policy_source Name];
                rule:             name,      [11 policy_rule Name];
                outcome:          kept,      [12 policy_outcome Name];
                by:               label,     [13 policy_by Name];
                location:         label,     [];
                revision:         label,     [];
                basis:            kept,      [14 policy_basis Name];
            }, [];
            attempt_id:        Either,  IfPresent,   label,     [29 attempt_id Text];
            parent_attempt_id: Either,  IfPresent,   label,     [30 parent_attempt_id Text];
            confirmation_id:   Either,  IfPresent,   label,     [31 confirmation_id Text];
            grant_id:          Either,  IfPresent,   label,     [];
            setup_id:          Either,  IfPresent,   label,     [];
            trace_id:          Either,  IfPresent,   label,     [32 trace_id Text];
            span_id:           Either,  IfPresent,   label,     [33 span_id Text];
            import_id:         Either,  IfPresent,   label,     [];
            recorded_at:       Head,    IfPresent,   kept,      [];
            framework:         Head,    IfPresent,   label,     [25 framework Name];
            evidence:          Head,    IfPresent,   kept,      [24 evidence Name];
            stage:             Head,    IfPresent,   kept,      [];
            checks:            Head,    IfPresent,   any_list,  [];
            status:            Head,    IfPresent,   kept,      [5 status Name];
            replaced_by:       Head,    IfPresent,   label,     [];
            reply_step:        Head,    IfPresent,   kept,      [];
            resolution:        Head,    IfPresent,   kept,      [];
            boundary:          Head,    IfPresent,   kept,      [];
            gap:               Head,    IfPresent,   kept,      [];
            erasure:           Head,    IfPresent,   kept,      [];
            prune:             Head,    IfPresent,   kept,      [];
            hold:              Head,    IfPresent,   kept,      [];
            release:           Head,    IfPresent,   kept,      [];
            public_key:        Head,    ByLayout,    kept,      [];
            subtrees:          Head,    ByLayout,    kept,      [];
            content_hash:      Head,    ByLayout,    kept,      [];

            salt:              Content, ByLayout,    kept,      [];
            session_id:        Content, IfPresent,   label,     [6 session_id Text];
            user_id:           Content, IfPresent,   label,     [7 user_id Text];
            app:               Content, IfPresent,   label,     [8 app Name];
            agent:             Content, IfPresent,   label,     [9 agent Name];
            call_id:           Content, IfPresent,   label,     [28 call_id Text];
            authority:         Content, OnDecisions, {
                Authority;
                mode:             kept,      [15 authority_mode Name];
                principal:        name,      [16 principal Text];
                basis:            kept,      [];
                scheme:           label,     [];
                scopes:           labels,    [];
                client_id:        label,     [];
                subject:          label,     [];
            }, [];
            confirmation:      Content, OnDecisions, {
                Confirmation;
                required:         kept,      [];
                response_payload: value,     [];
                resolution:       kept,      [17 resolution Name];
                approver:         label,     [18 approver Name];
                approver_kind:    kept,      [];
                channel:          kept,      [];
                grant:            terms,     [];
                hint:             text,      [];
                enforced:         kept,      [];
            }, [];
            args:              Content, OnCalls,     arguments, [19 args Text];
            proposed_args:     Content, IfPresent,   arguments, [20 proposed_args Text];
            args_digest:       Content, IfPresent,   kept,      [34 args_digest Text];
            args_hmac:         Content, IfPresent,   kept,      [];
            origins:           Content, IfPresent,   list,      [];
            answer:            Content, IfPresent,   value,     [21 answer Text];
            result:            Content, IfPresent,   kept,      [];
            error:             Content, IfPresent,   text,      [22 error Text];
            setup:             Content, IfPresent,   {
                Setup;
                framework_version:  label,   [];
                model:              label,   [];
                instruction_digest: kept,    [];
                guards:             list,    [];
                tools:              list,    [];
                limits:             list,    [];
            }, [];
            attestation:       Content, IfPresent,   {
                Attestation;
                issuer:           one_label, [];
                principal:        label,     [];
                service:          label,     [];
                method:           label,     [];
                resource:         label,     [];
                granted:          kept,      [];
            }, [];
            link:              Content, IfPresent,   {
                Link;
                side:             kept,      [];
                context_id:       one_label, [];
            }, [];
            affected:          Content, IfPresent,   list,      [];
            reason:            Content, IfPresent,   text,      [];
            native:            Content, IfPresent,   value,     [];
            masked:            Content, IfPresent,   labels,    [];
            cut:               Content, IfPresent,   kept,      [];
            model_rationale:   Content, OnDecisions, {
                Rationale;
                text:             words,     [23 untrusted_model_rationale Text];
                trust:            kept,      [];
            }, [];
        }
    };
}
pub(crate) use with_fields;
