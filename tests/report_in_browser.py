"""Opens the report in each of the given results folders in Chromium, and checks it against the tables."""

import json
import shutil
import sys
from pathlib import Path
from xml.etree import ElementTree

import polars as pl
from playwright.sync_api import Browser, Locator, Page, sync_playwright

NANOSECONDS = {"s": 1e9, "ms": 1e6, "µs": 1e3, "ns": 1.0}
TIP_OF_FIRST_VALUE = """(place) => {
  const chart = echarts.getInstanceByDom(place);
  const drawn = () => chart.getZr().storage.getDisplayList(true);
  const before = new Set(drawn());
  chart.dispatchAction({ type: "showTip", seriesIndex: 0, dataIndex: 0 });
  return drawn().filter((it) => !before.has(it)).map((it) => it.style.text).join(" ");
}"""
COLOURS = "(place) => echarts.getInstanceByDom(place).getOption().series.map((it) => it.color)"
HIDE = """(place, name) =>
  echarts.getInstanceByDom(place).dispatchAction({ type: "legendUnSelect", name })"""


def ranking(page: Page) -> list[dict[str, str]]:
    headings = page.locator("#ranking th").all_inner_texts()
    rows = page.locator("#ranking tr").all()[1:]
    return [dict(zip(headings, row.locator("td").all_inner_texts())) for row in rows]


def check_study(page: Page, folder: Path) -> None:
    summary = pl.read_parquet(folder / "summary.parquet")
    runs = pl.read_parquet(folder / "runs.parquet")
    shown = ranking(page)
    assert [row["policy"] for row in shown] == summary["label"].to_list()
    for row, saved in zip(shown, summary.iter_rows(named=True)):
        own = runs.filter(pl.col("label") == saved["label"])["completion_time_ns"]
        value, unit = row["completion time"].split()[:2]
        assert abs(float(value) - sum(own) / len(own) / NANOSECONDS[unit]) <= 5.01e-4
        assert ("[" in row["completion time"]) == (len(own) > 1)
        assert abs(float(row["vs best"]) - saved["ratio_to_best"]) <= 5.01e-4
        share = float(row["non-minimal"].rstrip("%"))
        assert abs(share - 100 * saved["nonminimal_share"]) <= 0.0501

    for box in page.locator("#ranking input").all():
        box.check()
    tables = page.locator("section", has_text="The hottest links").locator("table")
    links = pl.read_parquet(folder / "links.parquet")
    assert tables.count() == (0 if links.is_empty() else len(summary))
    for table, run in zip(tables.all(), summary["first_run"]):
        busiest = max(links.filter(pl.col("run") == run)["utilisation"])
        cell = table.locator("td").nth(3).inner_text()
        assert abs(float(cell.rstrip("%")) - 100 * busiest) <= 0.0501
    if not links.is_empty():
        page.get_by_label("time stalled").check()


def saved_text(page: Page, figure: Locator) -> str:
    """The words of a figure's SVG, without any white space."""
    with page.expect_download() as download:
        figure.get_by_text("Save SVG").click()
    picture = ElementTree.parse(download.value.path())
    return "".join("".join(picture.getroot().itertext()).split())


def check_cases(page: Page, folder: Path) -> None:
    """A study of several workloads, in which latency is varied and four runs make a case."""
    overall = pl.read_parquet(folder / "overall.parquet")
    labels = page.locator("#overall tr td:first-child").all_inner_texts()
    assert labels == overall["label"].to_list()
    second = overall.row(1, named=True)
    is_clear = second["ratio_to_best"] > 1.005 and (second["ratio_low"] or 2) > 1
    assert ("is fastest" in page.locator("#overall .lead").inner_text()) == is_clear
    assert page.get_by_text("Completion time against link.global.latency").count() == 1

    page.get_by_label("Case").focus()
    page.keyboard.press("ArrowDown")
    page.wait_for_url("**#case=1")
    page.get_by_label("Case").locator("option[value='1']:checked").wait_for(
        state="attached"
    )
    assert page.evaluate("document.activeElement.id") == "case"
    page.reload()
    assert page.get_by_label("Case").input_value() == "1"

    boxes = page.locator("#ranking input").all()
    for box in boxes:
        box.check()
    labels = [row["policy"] for row in ranking(page)]
    figure = page.locator("figure", has_text="Latency distribution")
    chart = figure.locator(".chart:has(canvas)")
    colours = chart.evaluate(COLOURS)
    text = saved_text(page, figure)
    assert "Latencydistribution" in text and "1/2" not in text, text
    assert all("".join(label.split()) in text for label in labels), text
    chart.evaluate(HIDE, labels[1])
    assert "".join(labels[1].split()) not in saved_text(page, figure)
    boxes[0].uncheck()
    assert chart.evaluate(COLOURS) == colours[1:]


def check_sensitivity(page: Page, folder: Path) -> None:
    saved = pl.read_parquet(folder / "tolerance.parquet")["bandwidth_loss"]
    for row, loss in zip(ranking(page), saved, strict=True):
        assert abs(float(row["bandwidth lost"].rstrip("%")) - 100 * loss) <= 0.0501


def check_curves(page: Page, folder: Path) -> None:
    points = pl.read_parquet(folder / "curve.parquet")
    saved = dict(zip(points["label"], points["saturation_load"]))
    shown = {row["policy"]: row.get("saturation load") for row in ranking(page)}
    assert shown.keys() == saved.keys()
    for label, load in shown.items():
        if load is None:
            assert saved[label] is None and page.locator(".lead").count() == 0
        else:
            assert abs(float(load) - saved[label]) <= 5.01e-4


def check(browser: Browser, folder: Path) -> None:
    page = browser.new_page(viewport={"width": 1400, "height": 900})
    address = (folder / "report.html").as_uri()
    faults: list[str] = []
    requests: list[str] = []
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(error.message))
    page.on("dialog", lambda dialog: faults.append(dialog.message))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(address)

    manifest = json.loads((folder / "results.json").read_text())
    assert page.locator("h1").inner_text() == manifest["title"]
    assert "Machine" in page.locator("#answer").inner_text()
    assert page.locator("#ranking").evaluate("(it) => it.scrollWidth <= it.clientWidth")
    checks = {"curve": check_curves, "sensitivity": check_sensitivity}
    of_study = check_cases if page.get_by_label("Case").count() else check_study
    checks.get(manifest["kind"], of_study)(page, folder)

    for figure in page.locator("figure:has(.chart)").all():
        # Playwright waits for the chart to be drawn.
        tip = figure.locator(".chart:has(canvas)").evaluate(TIP_OF_FIRST_VALUE)
        assert any(letter.isdigit() for letter in tip), figure.inner_text()
        assert "NaN" not in tip and "undefined" not in tip, tip
    first = page.locator("figure:has(.chart)").first
    assert "(" in saved_text(page, first), "no axis has a unit"

    assert faults == [], faults
    assert {request.split("#")[0] for request in requests} == {address}, requests
    print(f"{folder}: ok")


def main() -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for folder in sys.argv[1:]:
            check(browser, Path(folder).resolve())


if __name__ == "__main__":
    main()
