//! Maven's `settings.xml`.

use roxmltree::{Document, Node};

use super::filter::Filter;

/// The deepest setting is a repository's update policy.
const MAX_DEPTH: usize = 8;

pub(super) fn settings(text: &str, filter: &mut Filter) -> Option<String> {
    let document = Document::parse(text.trim_start()).ok()?;
    let kept = children(document.root_element(), "", 0, filter);
    Some(format!("<settings>{kept}</settings>\n"))
}

fn children(parent: Node<'_, '_>, prefix: &str, depth: usize, filter: &mut Filter) -> String {
    let mut kept = String::new();
    for element in parent
        .children()
        .filter(|node| node.is_element() && depth < MAX_DEPTH)
    {
        let name = element.tag_name().name();
        let key = format!("{prefix}{name}");
        let content = if element.children().any(|node| node.is_element()) {
            children(element, &format!("{key}."), depth + 1, filter)
        } else {
            let text: String = element
                .children()
                .filter(Node::is_text)
                .filter_map(|node| node.text())
                .collect();
            let passed = if text.trim().is_empty() {
                None
            } else {
                filter.pass(&key, text.trim())
            };
            passed.map_or(String::new(), |text| {
                text.replace('&', "&amp;")
                    .replace('<', "&lt;")
                    .replace('>', "&gt;")
            })
        };
        if !content.is_empty() {
            kept += &format!("<{name}>{content}</{name}>");
        }
    }
    kept
}
