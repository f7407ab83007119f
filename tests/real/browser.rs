//! The HTML report in headless Chromium, which must be on the path.

use crate::servers::take_turn;
use crate::support::Workspace;
use serde_json::{Value, json};

/// The report has no script, so a page around it does the looking.
const PROBE: &str = r#"<body><iframe src="results/benchmark_results.html" style="width: WIDTHpx; height: 800px; border: 0"></iframe><script>
onload = () => {
  const page = frames[0].document, all = (selector) => [...page.querySelectorAll(selector)];
  all("details").forEach((part) => part.open = true);
  const isDrawn = (shape) => shape.getBoundingClientRect().width > 0;
  const right = page.documentElement.clientWidth;
  const seen = {
    overflows: page.documentElement.scrollWidth > right,
    cutLabels: all("text").filter((text) => { const box = text.getBoundingClientRect(); return box.left < 0 || box.right > right; }).length,
    emptyCharts: all("figure").filter((chart) => ![...chart.querySelectorAll("path, circle")].some(isDrawn)).length,
    background: frames[0].getComputedStyle(page.body).backgroundColor,
    foreign: all("script, img, link").length,
    title: page.querySelector("h1").textContent,
    charts: [...new Set(all("figure svg[role]").map((chart) => chart.ariaLabel.split(":")[0]))],
  };
  const shown = () => all(".overlay")[0].querySelectorAll("g.c0").values().filter(isDrawn).toArray().length;
  const before = shown();
  all(".overlay label.c0")[0].click();
  seen.switchesOff = before > 0 && shown() == 0;
  document.body.textContent = "SEEN" + encodeURIComponent(JSON.stringify(seen)) + "SEEN";
};
</script>"#;
const QUIET: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                     --disable-component-update --disable-sync --no-proxy-server --user-data-dir=profile";

fn look(workspace: &Workspace, width: u32, is_dark: bool) -> Value {
    workspace.write("probe.html", PROBE.replace("WIDTH", &width.to_string()));
    let mut chromium = workspace.command("chromium");
    chromium.env("PATH", std::env::var("PATH").unwrap()).args(QUIET.split_whitespace());
    chromium.args(["--host-resolver-rules=MAP * ~NOTFOUND", "--allow-file-access-from-files", "--dump-dom"]);
    // It does not start as root otherwise.
    chromium.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
    chromium.arg(format!("--blink-settings=preferredColorScheme={}", u8::from(!is_dark)));
    let page = workspace.finish(workspace.spawn(chromium.arg(workspace.path("probe.html")))).stdout;
    serde_json::from_slice(&Vec::from_iter(percent_encoding::percent_decode_str(page.split("SEEN").nth(1).unwrap())))
        .unwrap()
}

#[test]
fn it_draws_every_chart_in_light_and_dark_and_fits_a_phone() {
    let _turn = take_turn();
    let workspace = Workspace::new();
    let title = "</title><script>alert(1)</script><img src=x>";
    let name = "a_long_name".repeat(9);
    let suite = format!(
        "title = '{title}'\n[[test]]\nname = '{name}'\nengine = 'sim'\nnum-prompts = 20\ninput-len = 32\noutput-len = 16\n\
         random-range-ratio = 0.5\nsample-interval = 0.02\n\
         matrix = {{ request-rate = [50, inf], engine-flags.fault = ['no-usage', 'early-stop', 'http-500:0.5'] }}"
    );
    workspace.write("s.toml", suite);
    assert_eq!(workspace.run("suite s.toml").exit, Some(1));
    let charts = "Throughput against each user's speed|Time to first token|Time per output token|End-to-end latency|\
                  Time between tokens|Requests|Queue|KV cache use|Process memory|Prompt lengths|Reply lengths";
    for (width, is_dark, background) in [(1200, false, "rgb(255, 255, 255)"), (340, true, "rgb(17, 21, 27)")] {
        let expected = json!({
            "overflows": false, "cutLabels": 0, "emptyCharts": 0, "background": background, "foreign": 0, "title": title,
            "charts": Vec::from_iter(charts.split('|')), "switchesOff": true,
        });
        assert_eq!(look(&workspace, width, is_dark), expected);
    }
}
