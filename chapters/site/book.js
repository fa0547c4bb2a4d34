// The contents are longer than a screen, so bring this page's line into view.
addEventListener("DOMContentLoaded", () => {
    const line = document.querySelector(".current-page"), contents = document.querySelector(".sidebar-scroll");
    if (line) contents.scrollTo({top: line.offsetTop - innerHeight / 2, behavior: "instant"});
});
