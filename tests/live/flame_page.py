"""Reads and works a page's flame graph, which is a canvas."""

from selenium.webdriver import ActionChains

ROW_HEIGHT = 19

# Makes the page paint again, and notes each name with the box and the top colour under it.
WATCH_PAINTING = """
const pen = CanvasRenderingContext2D.prototype, { fillRect, fillText, measureText } = pen;
const boxes = [];
let box;
pen.measureText = () => ({ width: 0 }); // so that no name is shortened
pen.fillRect = function (x, y, width, height) {
  box = { row: Math.round(y / (height + 1)), share: (width + 1) / this.canvas.clientWidth,
          color: this.fillStyle, opacity: this.globalAlpha };
  fillRect.call(this, x, y, width, height);
};
pen.fillText = function (name, ...place) {
  if (this.canvas.closest("#flame")) boxes.push({ ...box, name });
  fillText.call(this, name, ...place);
};
document.querySelector("#flame input[type=search]").dispatchEvent(new Event("input"));
Object.assign(pen, { fillRect, fillText, measureText });
return boxes;
"""


def painted(browser):
    """The boxes that are wide enough for a name, depth first."""
    return browser.execute_script(WATCH_PAINTING)


def point_at(browser, share, depth, click=False):
    """Returns the name and the figures that the flame graph's tooltip shows there."""
    canvas = browser.one("#flame canvas")
    browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", canvas)
    x = (share - 0.5) * canvas.size["width"]
    y = (depth + 0.5) * ROW_HEIGHT - canvas.size["height"] / 2
    ActionChains(browser, duration=0).move_to_element_with_offset(canvas, x, y).perform()
    shown = browser.one("#flame .tooltip").text.split("\n")
    if click:
        ActionChains(browser, duration=0).click().perform()
    return shown


def flame_rows(browser):
    return browser.one("#flame canvas").size["height"] // ROW_HEIGHT
