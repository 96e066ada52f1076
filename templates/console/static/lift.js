document.addEventListener("click", (event) => "print" in event.target.dataset && print());
