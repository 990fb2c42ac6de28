// page.html loads ECharts before the script.
declare const echarts: typeof import("echarts");
